//go:build linux && amd64

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestReplayFromKeyframes(t *testing.T) {
	t.Parallel()
	p := startPuppet(t, e2etest.Dir(t), "--keyframe-every", "100ms")
	first := p.order("thread")
	for range 2 {
		p.awaitKeyframe()
		p.order("between")
	}
	p.awaitKeyframe()
	last := p.order("last")
	recorded := p.finish()
	checkReplay(t, e2etest.Command{}, p.dir, recorded)

	skipped := false
	for _, replayed := range checkFromEachKeyframe(t, p.dir, recorded) {
		skipped = skipped || !strings.Contains(replayed, first) && strings.Contains(replayed, last)
	}
	if !skipped {
		t.Error("no replay began between the first answer and the last")
	}
	checkRefusal(t, e2etest.Replay(t, p.dir, "--from", "1h"), "no keyframe")
}

// checkFromEachKeyframe checks that each replay gives an end of the recorded stdout, and returns those.
func checkFromEachKeyframe(t *testing.T, dir string, recorded e2etest.Result) (outputs []string) {
	t.Helper()
	all := keyframes(dir)
	// A slow machine takes more keyframes, and should not get more work for it.
	for i := 0; i < len(all); i += 1 + len(all)/6 {
		r := e2etest.Replay(t, dir, "--from", all[i].time.String())
		if r.Status != recorded.Status || !strings.HasSuffix(recorded.Stdout, r.Stdout) {
			t.Fatalf("from %v: %v\nrecorded: %v", all[i].time, r, recorded)
		}
		outputs = append(outputs, r.Stdout)
	}
	return outputs
}

func TestServersFromKeyframes(t *testing.T) {
	t.Parallel()
	for name, server := range echoServers(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, p, line := server.command(t).RecordServer(t, "--keyframe-every", "500ms")
			url := serverURL(t, line)
			before := len(keyframes(dir))
			await(t, "a keyframe under load", func() bool {
				must(t, load(url))
				return len(keyframes(dir)) > before
			})
			p.Signal(unix.SIGTERM)
			recorded := p.Wait()
			checkReplay(t, e2etest.Command{}, dir, recorded)
			if outputs := checkFromEachKeyframe(t, dir, recorded); !strings.Contains(outputs[0], "digest") {
				t.Errorf("the replay from the first keyframe printed %q", outputs[0])
			}
		})
	}
}

func TestKeyframeIsCopiedWhileTheGuestRuns(t *testing.T) {
	t.Parallel()
	p := startPuppet(t, e2etest.Dir(t), "--keyframe-every", "100ms")
	p.order("elusive")
	p.awaitKeyframe()
	p.order("grow")
	await(t, "a copier beside a guest that answers", func() bool {
		for _, guest := range children(t, p.Pid()) {
			before := children(t, guest)
			if p.order("meanwhile"); len(before) > 0 && slices.Equal(before, children(t, guest)) {
				return true
			}
		}
		return false
	})
	p.awaitKeyframe()
	p.order("check-fork")
	checkFromEachKeyframe(t, p.dir, p.finish())
}

func TestCopierStaysOutOfANewPIDNamespace(t *testing.T) {
	t.Parallel()
	e2etest.NeedRoot(t)
	p := startPuppet(t, e2etest.Dir(t), "--keyframe-every", "50ms")
	p.order("unshare")
	// The first may have been under way.
	p.awaitKeyframe()
	p.awaitKeyframe()
	p.order("spawn")
	checkFromEachKeyframe(t, p.dir, p.finish())
}

// A selfReport is what a puppet can tell about itself.
type selfReport struct{ childSignals, children, threads, peakKiB int }

func (p *puppet) report() (r selfReport) {
	p.t.Helper()
	_, err := fmt.Sscan(p.order("report"), &r.childSignals, &r.children, &r.threads, &r.peakKiB)
	must(p.t, err)
	return r
}

func TestKeyframeIsInvisible(t *testing.T) {
	t.Parallel()
	native := runPuppet(t, puppetCommand(t))
	native.order("grow")
	want := native.report()
	native.finish()

	p := startPuppet(t, e2etest.Dir(t), "--keyframe-every", "1s")
	p.order("grow")
	// The first may have been under way.
	p.awaitKeyframe()
	p.awaitKeyframe()
	got := p.report()
	recorded := p.finish()

	if want.peakKiB < 200<<10 || got.peakKiB > want.peakKiB*105/100 {
		t.Errorf("the peak resident size is %d KiB, and natively %d KiB", got.peakKiB, want.peakKiB)
	}
	if got.peakKiB = want.peakKiB; got != want {
		t.Errorf("the guest sees %+v, and natively %+v", got, want)
	}
	checkFromEachKeyframe(t, p.dir, recorded)
}
