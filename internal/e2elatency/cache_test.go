//go:build linux && amd64

package e2elatency

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/cache"
)

// cachegrind returns its totals by their names. It has two levels, of which the last stands for our second.
func (s site) cachegrind(first, last string, argv ...string) map[string]float64 {
	out := filepath.Join(e2etest.Dir(s.t), "cachegrind.out")
	s.Args = append([]string{
		e2etest.Need(s.t, "valgrind"), "--tool=cachegrind", "--cache-sim=yes", "--I1=" + first + ",64", "--D1=" + first + ",64", "--LL=" + last + ",64",
		"--cachegrind-out-file=" + out,
	}, argv...)
	if result := s.Run(s.t); result.Status != 0 {
		s.t.Fatal(result)
	}
	text, err := os.ReadFile(out)
	must(s.t, err)
	row := func(name string) []string {
		return strings.Fields(string(regexp.MustCompile(`(?m)^` + name + `:(.*)$`).FindSubmatch(text)[1]))
	}
	totals, values := map[string]float64{}, row("summary")
	for i, name := range row("events") {
		totals[name], err = strconv.ParseFloat(values[i], 64)
		must(s.t, err)
	}
	return totals
}

func TestFiguresAreWithinFivePercentOfCachegrind(t *testing.T) {
	t.Parallel()
	manual := filepath.Join(e2etest.Root(t), "docs", "syscalls.md")
	for name, c := range map[string]struct {
		first, last string
		argv        func(*testing.T) []string
	}{
		"strides": {"32768,8", "1048576,16", func(t *testing.T) []string {
			return []string{e2etest.C(t, e2etest.GlibcStatic, "testdata/strides.c", "-O1", "-g"), "700"}
		}},
		"strides in small caches": {"8192,2", "131072,4", func(t *testing.T) []string {
			return []string{e2etest.C(t, e2etest.Glibc, "testdata/strides.c", "-O2"), "512"}
		}},
		"strings": {"32768,8", "1048576,16", func(t *testing.T) []string {
			return []string{e2etest.C(t, e2etest.MuslStatic, "testdata/strides.c", "-O2"), "300", "copy"}
		}},
		"python": {"32768,8", "1048576,16", func(t *testing.T) []string {
			return []string{e2etest.Need(t, e2etest.Python), "-B", "-c", "import re, sys; print(len(sorted(re.findall(r'\\w+', open(sys.argv[1]).read() * 4))))", manual}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onlyIfLong(t, name == "python")
			s := newSite(t)
			// The recorder's processor has no fast strings. On valgrind's, glibc would copy with other code.
			s.Env = append(s.Env, "PYTHONHASHSEED=0", "GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=1073741824:glibc.cpu.x86_rep_stosb_threshold=1073741824")
			ref, _ := s.record(c.argv(t)...)
			got := ask[cache.Report](s, "cache", ref, "--l1i", c.first, "--l1d", c.first, "--l2", c.last)[0].Levels
			want := s.cachegrind(c.first, c.last, c.argv(t)...)
			for _, figure := range []struct {
				name string
				got  uint64
				want float64
			}{
				{"instructions", got[0].Accesses, want["Ir"]}, {"L1i misses", got[0].Misses, want["I1mr"]},
				{"data accesses", got[1].Accesses, want["Dr"] + want["Dw"]}, {"L1d misses", got[1].Misses, want["D1mr"] + want["D1mw"]},
				{"L2 misses", got[2].Misses, want["ILmr"] + want["DLmr"] + want["DLmw"]},
			} {
				off := float64(figure.got)/figure.want - 1
				if t.Logf("%s: %d against %.0f, %+.2f%%", figure.name, figure.got, figure.want, 100*off); !(math.Abs(off) <= 0.05) {
					t.Fail()
				}
			}
		})
	}
}

// marked returns the place of the first line in a fixture that ends with a comment, as reports name it.
func marked(t *testing.T, name, comment string) string {
	text, err := os.ReadFile(fixture(t, name))
	must(t, err)
	line := slices.IndexFunc(strings.Split(string(text), "\n"), func(line string) bool { return strings.HasSuffix(line, "// "+comment) })
	return fmt.Sprintf("(%s:%d)", filepath.Base(name), line+1)
}

func TestFootprintGrowsWithInput(t *testing.T) {
	t.Parallel()
	s, program := newSite(t), e2etest.C(t, e2etest.GlibcStatic, "testdata/strides.c", "-O1", "-g")
	args := []string{"cache"}
	for _, n := range []string{"50", "100", "200", "300", "400", "500"} {
		ref, _ := s.record(program, n)
		args = append(args, ref)
	}
	text := s.run(args...)
	// A line holds eight of the matrix's numbers.
	if !regexp.MustCompile(`data lines = 0\.12[45]\d* \* arg1\*\*2 \+ [\d.]+  \(.*arg1 from 50 to 500\)\n  code lines = [\d.]+  `).MatchString(text) {
		t.Error(text)
	}
	wantTexts(t, text, "main "+marked(t, "strides.c", "by columns"))

	cold, warm, prefetched := ask[cache.Report](s, "cache", args[4])[0], ask[cache.Report](s, "cache", args[4], "--warm")[0], ask[cache.Report](s, "cache", args[4], "--prefetch")[0]
	if all := cold.Footprint.Code + cold.Footprint.Data; cold.Levels[3].Misses > all || cold.Levels[3].Misses < all-10 || warm.Levels[3].Misses != 0 ||
		prefetched.Levels[3].Misses > all*2/3 {
		t.Errorf("%d lines miss L3 %d times, or when warm %d, or with a prefetcher %d", all, cold.Levels[3].Misses, warm.Levels[3].Misses, prefetched.Levels[3].Misses)
	}
}

// The manual's projector counts pages, which is what the footprint is if a line is as large as one.
func TestProjectorInTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(e2etest.Root(t), "docs", "cache.md"))
	must(t, err)
	s, dir := newSite(t), e2etest.Dir(t)
	script, saved := filepath.Join(dir, "pages.py"), filepath.Join(dir, "accesses")
	must(t, os.WriteFile(script, regexp.MustCompile("(?s)```python\n(.*?)```").FindSubmatch(manual)[1], 0o644))
	ref, _ := s.record(e2etest.C(t, e2etest.GlibcStatic, "testdata/secrets.c", "-O2", "-g"), "table", script)
	report := ask[cache.Report](s, "cache", ref, "--line", "4096")[0]
	want := fmt.Sprintf("%d instructions touch %d pages of data\n", report.Instructions, report.Footprint.Data)
	projector := e2etest.Need(t, e2etest.Python) + " " + script
	if got := s.run("cache", ref, ref, "--projector", projector); got != want+want {
		t.Errorf("the projector says %q, want twice %q", got, want)
	}
	s.run("cache", ref, "-o", saved)
	if got := e2etest.Cmd("sh", "-c", projector+" < "+saved).Run(t); got.Stdout != want {
		t.Errorf("from a file it says %v", got)
	}
	wantTexts(t, s.run("cache", ref, "--projector", "head -n 1"), `{"format":1,`)
	s.refuses("the projector has failed: exit status 3", "cache", ref, "--projector", "exit 3")
}

// wantLeaks checks all that are in the user's code.
func (s site) wantLeaks(ref, secret string, want ...string) {
	s.t.Helper()
	result := s.try("cache", ref, "--secret", secret)
	own := regexp.MustCompile(`(?m)^(These|Outside) `).Split(result.Stdout, 2)[0]
	if wantTexts(s.t, own, want...); result.Status != min(len(want), 1) || len(want) == 1 && strings.Count(own, " times: ") != 1 {
		s.t.Error(result)
	}
}

func TestLookupBySecretIsFlaggedAndItsTwinIsNot(t *testing.T) {
	t.Parallel()
	const key = "9f3b1c7d5e2a8046"
	for _, with := range []e2etest.Toolchain{e2etest.Glibc, e2etest.MuslStatic} {
		for _, flags := range [][]string{{"-g", "-O0"}, {"-g", "-O2"}, {"-g", "-O3", "-mavx2"}} {
			t.Run(with.Name+flags[1], func(t *testing.T) {
				t.Parallel()
				onlyIfLong(t, (flags[1] == "-O2") != (with.Name == e2etest.Glibc.Name) || flags[1] == "-O3")
				s, program, file := newSite(t), e2etest.C(t, with, "testdata/secrets.c", flags...), filepath.Join(e2etest.Dir(t), "api.key")
				// The key lies just after the arguments, so comparing those reads some of it.
				s.Launcher = []string{"env", "-i", "KEY=" + key, s.Env[0]}
				must(t, os.WriteFile(file, []byte("\xff\x00"+key[2:]), 0o644))
				record := func(args ...string) string {
					ref, _ := s.record(append([]string{program}, args...)...)
					return ref
				}
				table, twin, lookup := record("table"), record("evenly"), marked(t, "secrets.c", "leaks an address")
				s.wantLeaks(table, "KEY", lookup)
				s.wantLeaks(table, "symbol:key", "16 times: address in", lookup)
				s.wantLeaks(record("table", file), "file:api.key", lookup)
				s.wantLeaks(record("compare"), "env:KEY", "branch in", marked(t, "secrets.c", "leaks a branch"))
				s.wantLeaks(record("library"), "KEY", "branch in", "called by main "+marked(t, "secrets.c", "leaks in a library"))
				s.wantLeaks(twin, "KEY")
				s.wantLeaks(twin, "symbol:key")
				s.refuses("is not found", "cache", twin, "--secret", "NO_SUCH_KEY")
			})
		}
	}
	t.Run("go", func(t *testing.T) {
		t.Parallel()
		s := newSite(t)
		s.Env = append(s.Env, "UNUSED=zzqzzqzzqzzq")
		server := s.serve("tokens", e2etest.Go(t, "./testdata/gosecret"))
		server.call("twin", "/evenly", "", "X-Token", key)
		server.call("table", "/", "", "X-Token", strings.ToUpper(key))
		server.stop()
		s.wantLeaks("table", "header:x-token", "16 times: address in main.handle "+marked(t, "gosecret/main.go", "leaks an address"))
		s.wantLeaks("twin", "X-Token")
		s.refuses("never read", "cache", "twin", "--secret", "UNUSED")
	})
}
