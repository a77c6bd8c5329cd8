package cpu

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestFeaturesAgreeWithTheKernel(t *testing.T) {
	info, err := os.ReadFile("/proc/cpuinfo")
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Fields(strings.NewReplacer(" pni ", " sse3 ", "3dnowprefetch", "prefetchw").Replace(string(info)))
	for _, w := range portable {
		for _, name := range w.features {
			if got, want := slices.Contains(Features(), name), slices.Contains(listed, name); got != want {
				t.Errorf("%s: got %v, and the kernel says %v", name, got, want)
			}
		}
	}
}
