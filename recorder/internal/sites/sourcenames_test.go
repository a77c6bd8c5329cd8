package sites

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func cleanSourceNames(f *fixture) (names []string) {
	for name := range SourceNames(f.image) {
		names = append(names, filepath.Clean(name))
	}
	return names
}

func TestSourceNamesOfC(t *testing.T) {
	source, err := filepath.Abs("testdata/program.c")
	if err != nil {
		t.Fatal(err)
	}
	for _, flags := range []string{"-gdwarf-2", "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-g -O2 -static-pie", "-g -no-pie", "-gdwarf-4 -gz", "-g -gz"} {
		names := cleanSourceNames(build(t, "program.c", "gcc", strings.Fields(flags)...))
		hasHeader := slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "/usr/include/") })
		if !slices.Contains(names, source) || !hasHeader {
			t.Errorf("%s: got %q", flags, names)
		}
	}
	for _, flags := range []string{"-g0", "-g -shared -fPIC"} {
		if names := cleanSourceNames(build(t, "program.c", "gcc", strings.Fields(flags)...)); len(names) > 0 {
			t.Errorf("%s: got %q", flags, names)
		}
	}
}

func FuzzSourceNames(f *testing.F) {
	for _, flags := range []string{"-gdwarf-4", "-gdwarf-5", "-g -gz"} {
		f.Add(build(f, "program.c", "gcc", strings.Fields(flags)...).image)
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		for name := range SourceNames(image) {
			if strings.Contains(name, "\x00") { // which separates them in the cache
				t.Errorf("got %q", name)
			}
		}
	})
}
