//go:build linux && amd64

package debug

import (
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestOverlappingAndLateCalls(t *testing.T) {
	t.Parallel()
	for fixture, argv := range map[string]func(site) []string{
		"meeting/python/handler.py": func(s site) []string {
			return []string{e2etest.Need(s.t, e2etest.Python), template(s.t, "python/index.py"), s.file("meeting/python")}
		},
		"meeting/node/handler.js": func(s site) []string {
			return []string{e2etest.Need(s.t, "node"), template(s.t, "node/index.js"), s.file("meeting/node")}
		},
		"meeting/go/main.go": func(s site) []string { return []string{e2etest.Go(s.t, s.file("meeting/go/main.go"))} },
	} {
		t.Run(path.Base(path.Dir(fixture)), func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			server := s.start(argv(s))
			var callers sync.WaitGroup
			for _, name := range []string{"left", "right"} {
				callers.Go(func() { server.call(name, "/"+name) })
			}
			callers.Wait()
			server.call("late", "/late")
			server.stop("left", "right", "late")

			meets := fmt.Sprintf("%s:%d", path.Base(fixture), marked(t, fixture, "meets"))
			for name, other := range map[string]string{"left": "/right", "right": "/left"} {
				if got := s.try("", "replay", name, "--print", meets+"=name"); got.Stdout != strings.Repeat(got.Stdout[:len(got.Stdout)/3], 3) ||
					strings.Count(got.Stdout, "/"+name) != 3 || got.Stderr != "" {
					t.Errorf("the print in %s gives %v", name, got)
				}
				if got := s.run("show", name, "--lines"); strings.Count(got, meets+" ") != 3 || strings.Contains(got, other) {
					t.Errorf("the lines of %s are\n%s", name, got)
				}
			}
			s.debug(fixture, "late").move("configurationDone", "exception", "sleeps")
		})
	}
}
