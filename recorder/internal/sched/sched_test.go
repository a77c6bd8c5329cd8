//go:build linux && amd64

package sched

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

const ms = time.Millisecond

func TestWaitIsChargedToWhoeverHadTheCore(t *testing.T) {
	const guest, hog, other, idle = 10, 20, 30, 0
	var l ledger
	l.reset()
	for _, e := range []struct {
		at        time.Duration
		operation kernelOperation
		task      uint32
		core      uint16
	}{
		{1 * ms, kernelOperationWOKEN, guest, 0}, // before it is known what runs there
		{3 * ms, kernelOperationHAS_RUN, hog, 0},
		{3 * ms, kernelOperationRUNS, guest, 0},
		{4 * ms, kernelOperationWOKEN, guest, 0}, // while it runs
		{5 * ms, kernelOperationPREEMPTED, guest, 0},
		{5 * ms, kernelOperationRUNS, hog, 0},
		{8 * ms, kernelOperationRUNS, other, 0},
		{9 * ms, kernelOperationHAS_RUN, idle, 1},
		{9 * ms, kernelOperationRUNS, guest, 1}, // it has been moved
		{10 * ms, kernelOperationPREEMPTED, guest, 1},
		{10 * ms, kernelOperationRUNS, idle, 1}, // its quota is used up
		{15 * ms, kernelOperationRUNS, guest, 1},
		{16 * ms, kernelOperationRUNS, hog, 1}, // it sleeps
		{30 * ms, kernelOperationRUNS, other, 1},
	} {
		l.take(&kernelEvent{Time: uint64(e.at), Operation: e.operation, Process: e.task, Thread: e.task, Core: e.core})
	}
	lost := map[uint32]time.Duration{}
	for _, s := range l.during(guest, 2*ms, 40*ms) {
		lost[s.By.Process] += s.Lost
	}
	if len(lost) != 3 || lost[hog] != 4*ms || lost[other] != 1*ms || lost[idle] != 5*ms {
		t.Errorf("lost %v", lost)
	}
	if stalls := l.during(hog, 0, 40*ms); stalls != nil {
		t.Errorf("another process has %v", stalls)
	}
}

func TestCondensingLosesNoTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stalls []recording.Stall
		var now time.Duration
		want := map[uint32]time.Duration{}
		for range rapid.IntRange(1, 1000).Draw(t, "count") {
			lost, by := time.Duration(rapid.IntRange(1, 5000).Draw(t, "lost"))*time.Microsecond, rapid.Uint32Range(1, 20).Draw(t, "by")
			stalls = append(stalls, recording.Stall{At: now, Span: lost, Lost: lost, By: recording.Task{Name: "a \"b\"\n", Process: by}})
			now, want[by] = now+2*lost, want[by]+lost
		}
		stalls = condense(stalls, now)
		for _, s := range stalls {
			read, ok := recording.Moment{Kind: recording.MomentStall, At: s.At, Duration: s.Span, Text: s.String()}.Stall()
			if want[s.By.Process] -= s.Lost; !ok || read != s || s.At+s.Span > now {
				t.Fatalf("%+v is read as %+v", s, read)
			}
		}
		for by, left := range want {
			if left != 0 || len(stalls) > maxCallStalls {
				t.Fatalf("%d stalls lack %v of process %d", len(stalls), left, by)
			}
		}
	})
}

func TestOnlyWhatIsUnusualIsAnomalous(t *testing.T) {
	var h habit
	for i := range 1000 {
		if took := time.Duration(10+90*(i%2)) * ms; h.isAnomaly(took) {
			t.Fatalf("call %d, of %v, is one of two usual kinds", i, took)
		}
	}
	if !h.isAnomaly(200 * ms) {
		t.Error("twice the longest is taken for usual")
	}
}

func TestFullBufferEndsTheWindow(t *testing.T) {
	e2etest.NeedRoot(t)
	remarks := make(chan string, 1)
	w := New(Config{Started: time.Now(), Remark: func(text string) { remarks <- text }})
	defer w.Close()
	w.budget = uint32(os.Getpagesize())
	w.Follow(1, os.Getpid())
	w.Request(time.Now().Add(time.Minute))
	runtime.LockOSThread() // so that each sleep is a switch
	defer runtime.UnlockOSThread()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Microsecond) {
		select {
		case text := <-remarks:
			if !strings.Contains(text, errOverflow.Error()) {
				t.Fatal(text)
			}
			return
		default:
		}
	}
	t.Fatal("a buffer of one page has lasted for a minute")
}
