//go:build linux && amd64

package debug

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// buildWith compiles a fixture with one of the toolchains that the long tests install.
func (s site) buildWith(version, source string, flags ...string) string {
	output := filepath.Join(e2etest.Dir(s.t), "program")
	build := e2etest.Cmd(append(append([]string{tool(s.t, version, "go"), "build", "-o", output}, flags...), source)...)
	build.Dir, build.Timeout, build.Env = filepath.Dir(source), patience, []string{"CGO_ENABLED=0", "GOROOT=", "GOFLAGS=", "GOTOOLCHAIN=local"}
	if result := build.Run(s.t); result.Status != 0 {
		s.t.Fatal(result)
	}
	return output
}

func TestGoAgreesWithItself(t *testing.T) {
	t.Parallel()
	const fixture, unoptimised = "values/main.go", "-gcflags=-N -l"
	for name, build := range map[string]func(site) string{
		"go":     func(s site) string { return e2etest.Go(s.t, s.file(fixture), unoptimised) },
		"go1.20": func(s site) string { return s.buildWith("go1.20", s.file(fixture), unoptimised) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			ref, recorded := s.record(build(s))
			e := s.debug(fixture, ref)
			e.setBreakpoints(dap.SourceBreakpoint{Line: marked(t, fixture, "holds")})
			e.stop, _ = e.Move("configurationDone", nil)
			e.move("continue", "breakpoint", "holds")
			for line := range strings.Lines(recorded.Stdout + "none\tnil\nlist\t[]int16{0, 0, -300}\n") {
				expression, want, _ := strings.Cut(strings.TrimSpace(line), "\t")
				if got, err := e.Evaluate(e.own.Id, expression); got.Result != want || err != nil {
					t.Errorf("%s is %q (%v), want %s", expression, got.Result, err, want)
				}
			}
			for expression, want := range map[string]string{
				"large[7]": "has no key 7", "list[3]": "has 3 elements", "item.Cost": "has no field Cost", "limit / 0": "cannot be computed",
				"sign(1)": "only len and cap", "hollow.Name": "is nil", "tiny == nil": "cannot be nil", "item +": "no Go expression",
			} {
				if got, err := e.Evaluate(e.own.Id, expression); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s gives %q, %v; want an error with %q", expression, got.Result, err, want)
				}
			}
			growing, err := e.Evaluate(e.own.Id, "growing")
			must(t, err)
			entries, err := e.Variables(growing.VariablesReference)
			keys := map[string]bool{}
			for _, entry := range entries {
				keys[entry.Name] = true
			}
			if len(entries) != 833 || len(keys) != 833 || err != nil {
				t.Errorf("a map of 833 has %d entries, with %d keys: %v", len(entries), len(keys), err)
			}
		})
	}
}

// A jump leads into the middle of one line, and each branch has a part of another.
func TestGoLinesAreHitOnEveryPath(t *testing.T) {
	t.Parallel()
	const fixture = "values/main.go"
	for flags, marks := range map[string][]string{"-ldflags=": {"returns"}, "-ldflags=-s -w": {"returns", "forks"}} {
		s := newSite(t)
		ref, _ := s.record(e2etest.Go(t, s.file(fixture), flags))
		for _, mark := range marks {
			if got := s.run("replay", ref, "--print", fmt.Sprintf("main.go:%d=1", marked(t, fixture, mark))); strings.Count(got, "\n") != 3 {
				t.Errorf("with %s, three calls of the line that %s give\n%s", flags, mark, got)
			}
		}
	}
}
