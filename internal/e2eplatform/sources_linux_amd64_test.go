package e2eplatform

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/e2etest/inspect"
	"github.com/reprise-faas/reprise/recording"
)

// wantSources checks the paths of the files that a call has by its last event, and returns how many
// archives its log names.
func (p platform) wantSources(answer response, paths ...string) (archives int) {
	p.t.Helper()
	p.ended(answer.want(200).invocation())
	r, call := inspect.StoredCall(p.t, p.home, answer.invocation())
	if got := slices.Sorted(maps.Keys(inspect.Texts(p.t, r, call.Log, call.LastEvent))); !slices.Equal(got, paths) {
		p.t.Errorf("got %q, want %q", got, paths)
	}
	log, err := r.OpenLog(call.Log)
	must(p.t, err)
	defer log.Close()
	for log.Number() < call.LastEvent {
		e, err := log.Next()
		must(p.t, err)
		for _, f := range e.Effects {
			if f.Op == recording.Texts {
				archives++
			}
		}
	}
	return archives
}

func TestCallsHaveTheirSources(t *testing.T) {
	e2etest.Need(t, "criu")
	p, dir := up(t), e2etest.Dir(t)
	for name, text := range map[string]string{
		"handler.py": "from . import early\ndef handle(event, context):\n    from . import late\n    return 'ok'\n",
		"early.py":   "", "late.py": "", "unused.py": "",
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	p.reprise("build", dir, "--name", "modules")
	own := []string{"/home/app/function/early.py", "/home/app/function/handler.py", "/home/app/function/late.py", "/home/app/index.py"}

	p.deploy("copied", "modules", annotated("granularity", "function"))
	for range 2 { // the second replica never sees the handler being loaded
		p.call("copied")
		if n := p.wantSources(p.call("copied"), append(own, "/home/app/reseed.py")...); n > 3 {
			t.Errorf("a copy names %d archives", n)
		}
		p.restart("copied")
	}
	wantTexts(t, p.logs("copied"), wasTaken, wasRestored)

	p.deploy("started", "modules", with(annotated("granularity", "function"), "envProcess", "python3 /home/app/index.py"))
	p.call("started")
	if n := p.wantSources(p.call("started"), own...); n > 2 {
		t.Errorf("a process for one call names %d archives", n)
	}

	p.deploy("compiled", p.build("go", "first"), annotated("granularity", "function"))
	const pkg = "handler/function"
	p.wantSources(p.call("compiled"), pkg+"/handler.go", pkg+"/reprise-template/main.go")
	p.reprise("verify")
}
