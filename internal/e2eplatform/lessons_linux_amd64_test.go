package e2eplatform

import (
	"archive/zip"
	"path/filepath"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

// hasProbe reports whether a call's replay passes a counting probe, and checks that it is exact.
func (p platform) hasProbe(r response) (found bool) {
	p.t.Helper()
	p.replays(r.want(200))
	file := filepath.Join(e2etest.Dir(p.t), "call.reprise")
	p.reprise("export", r.invocation(), "-o", file)
	archive, err := zip.OpenReader(file)
	must(p.t, err)
	defer archive.Close()
	exported, err := recording.OpenFS(archive, file)
	must(p.t, err)
	defer exported.Close()
	e2etest.EventsOf(p.t, exported, func(_ uint32, e *recording.Event) { found = found || e.Kind == recording.Probe })
	return found
}

func TestReplicasLearnFromEachOther(t *testing.T) {
	// A probe's first pass is an event. The short loop is over long before it could count as a stall.
	const short, long = "?steps=1000", "?steps=100000000"
	p := up(t)
	p.reprise("build", mustAbs(t, "testdata/loop"), "--name", "loop")
	for name, settings := range map[string]object{
		"lasting": nil,
		"server":  annotated("granularity", "function"),
		"command": with(annotated("granularity", "function"), "envProcess", "/home/app/handler"),
	} {
		p.deploy(name, "loop", settings)
		if p.hasProbe(p.call(name + short)) {
			t.Fatalf("%s: there is a probe before any process of this function has stalled", name)
		}
		if !p.hasProbe(p.call(name + long)) {
			t.Fatalf("%s: the long loop has got no probe", name)
		}
		if name == "lasting" {
			p.restart(name)
		}
		if !p.hasProbe(p.call(name + short)) {
			t.Errorf("%s: the next process has not got the probe", name)
		}
	}
}
