//go:build linux && amd64

package e2e

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

var (
	allToolchains = []e2etest.Toolchain{
		e2etest.Glibc, e2etest.GlibcStatic, e2etest.GlibcStripped,
		e2etest.Musl, e2etest.MuslStatic, e2etest.MuslStripped,
	}
	instructions = []recording.Kind{recording.Instruction}
)

func TestChance(t *testing.T) {
	checkWith(t, "chance.c", []scenario{
		{name: "clocks", chance: true},
		{name: "randomness", chance: true},
		{name: "at_random", chance: true},
		{name: "time_stamps", chance: true, oneOf: instructions},
		{name: "cpuid", oneOf: instructions},
	}, allToolchains...)
}

func TestRdrandWithoutAsking(t *testing.T) {
	if !slices.Contains(strings.Fields(readFile(t, "/proc/cpuinfo")), "rdrand") {
		e2etest.Lacks(t, "a CPU with rdrand")
	}
	checkWith(t, "chance.c", []scenario{{name: "rdrand", chance: true, oneOf: instructions}}, allToolchains...)
}

func TestCpuidIsPortable(t *testing.T) {
	t.Parallel()
	recorded := scenario{name: "cpuid"}.check(t, glibc("chance.c"), e2etest.Command{})
	for _, feature := range []string{"rdrand", "rdseed", "avx512"} {
		if !strings.Contains(recorded.Stdout, "~"+feature+" 0\n") {
			t.Errorf("cpuid offers %s:\n%s", feature, recorded.Stdout)
		}
	}
}

func TestSavedRegistersAreAlwaysInUse(t *testing.T) {
	t.Parallel()
	recorded := scenario{name: "unused_registers"}.check(t, glibc("chance.c"), e2etest.Command{})
	if recorded.Stdout != "~in use 6\n" {
		t.Errorf("xsave tells what the processor thinks: %s", recorded.Stdout)
	}
}

func TestAddressesStayRandom(t *testing.T) {
	t.Parallel()
	// Some addresses have only 13 random bits, so two runs would agree too often.
	const runs = 3
	seen := map[string]int{}
	for range runs {
		recorded := scenario{name: "addresses"}.check(t, glibc("chance.c"), e2etest.Command{})
		for line := range strings.Lines(recorded.Stdout) {
			if seen[line]++; seen[line] == runs {
				t.Errorf("every run has %s", line)
			}
		}
	}
}

func TestOutputIsNotStored(t *testing.T) {
	t.Parallel()
	dir, recorded := c(e2etest.MuslStatic, "chance.c").command(t, "large_output").Record(t)
	if len(recorded.Stdout) != 16<<20 {
		t.Fatalf("the fixture wrote %d bytes", len(recorded.Stdout))
	}
	var stored int
	for _, part := range parts(t, dir) {
		stored += len(readFile(t, filepath.Join(dir, part)))
	}
	if stored > len(recorded.Stdout)/50 {
		t.Errorf("the recording takes %d bytes for %d of output", stored, len(recorded.Stdout))
	}
	checkReplay(t, e2etest.Command{}, dir, recorded)
}

// parts lists the files under a folder.
func parts(t *testing.T, dir string) (names []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	return names
}
