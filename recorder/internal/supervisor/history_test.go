//go:build linux && amd64

package supervisor

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

func socketRecord(kind uint32, data string) []byte {
	return ringRecord(kind, stub.SocketRecord{Ticks: cpu.Ticks(), Fd: 4, Size: uint64(len(data))}, []byte(data)...)
}

func stateRecords(keyframe uint32) []byte {
	return slices.Concat(eventRecord(stub.RecordState, keyframe), startRecord, eventRecord(stub.RecordStateEnd, 0))
}

func oneCall() []byte {
	return slices.Concat(
		socketRecord(stub.RecordAccepted, ""),
		socketRecord(stub.RecordReceived, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"),
		socketRecord(stub.RecordTransmitted, "HTTP/1.1 204 No Content\r\n\r\n"),
		socketRecord(stub.RecordClosed, ""))
}

var (
	callRecords = oneCall()
	gapRecord   = eventRecord(stub.RecordGap, stub.GapRingFull)
)

// serve sends a call, and lets the time pass for which the tracker holds it.
func (b *bench) serve() {
	b.send(oneCall())
	b.tracker.Tick(b.clock.now() + time.Minute)
}

func (b *bench) beginCopiedKeyframe(id uint32) (copier int) {
	copier = b.claim(id, stub.RoleCopier)
	b.send(ringRecord(stub.RecordKeyframe, stub.EventRecord{Ticks: cpu.Ticks(), Number: id, Address: 1}))
	return copier
}

func (b *bench) end(slot int) {
	b.slots[slot].dead.Store(true)
	b.round()
}

func (b *bench) wantMissing(want ...string) {
	b.t.Helper()
	if !slices.EqualFunc(b.calls, want, func(call *recording.Invocation, reason string) bool {
		return (call.Missing == "") == (reason == "") && strings.Contains(call.Missing, reason)
	}) {
		b.t.Fatalf("%d calls are listed: %+v; want them missing for %q", len(b.calls), b.calls, want)
	}
}

func TestCallAfterAGapWaitsForItsKeyframe(t *testing.T) {
	b := emptyBench(t)
	b.send(startRecord, gapRecord)
	copier := b.beginCopiedKeyframe(2)
	b.serve()
	b.wantMissing()

	b.write(copier, stateRecords(2))
	b.end(copier)
	b.wantMissing("")
	if len(b.gaps) != 2 || !b.gaps[0].Until.IsZero() || b.gaps[1].From != b.gaps[0].From || b.gaps[1].Until.IsZero() {
		t.Errorf("the gap is listed as %+v", b.gaps)
	}
	if b.slots[RootSlot].ring.header.Keyframe != stub.KeyframeReap {
		t.Error("the process is not told to reap its copier, and only that")
	}
}

func TestCopierThatDies(t *testing.T) {
	for name, c := range map[string]struct {
		before  []byte
		missing string
		gaps    int
	}{
		"costs nothing while the log is whole": {nil, "", 0},
		"loses the calls after a gap":          {gapRecord, "ended early", 2},
	} {
		t.Run(name, func(t *testing.T) {
			b := emptyBench(t)
			b.send(startRecord, c.before)
			copier := b.beginCopiedKeyframe(2)
			b.serve()
			b.write(copier, eventRecord(stub.RecordState, 2), startRecord)
			b.end(copier)
			b.wantMissing(c.missing)

			b.histories[recording.RootLog].pace.retryDue = 0
			if b.round(); b.slots[RootSlot].ring.header.Keyframe&stub.KeyframeInPlace == 0 {
				t.Error("the next keyframe is not asked for in place")
			}
			events := slices.DeleteFunc(b.stored(), func(e recording.Event) bool { return e.Kind != recording.Gap })
			if len(events) != c.gaps {
				t.Errorf("the log has %d gaps, want %d", len(events), c.gaps)
			}
		})
	}
}

func TestCallThatEndsInAnOutageIsListedAsLost(t *testing.T) {
	b := emptyBench(t)
	b.send(startRecord, enterRecord, exitRecord, enterRecord, socketRecord(stub.RecordReceived, "GET / HTTP/1.1\r\nHost: a\r\n\r\n"))
	b.archive.check(errors.New("no space"))
	b.round()
	b.openNow()
	b.tracker.Tick(b.clock.now() + time.Minute)
	b.wantMissing("no space")
	if call := b.calls[0]; call.Request.First != 1 || call.LastEvent != 1 {
		t.Errorf("it names events that were never stored: %+v", call)
	}
	if len(b.gaps) != 1 || !strings.Contains(b.gaps[0].Reason, "no space") {
		t.Errorf("the gap is listed as %+v", b.gaps)
	}
}

// The stub does not know of a gap that began in the supervisor.
func TestForkOfAParentThatIsNotFollowed(t *testing.T) {
	for want, before := range map[recording.Kind][]byte{recording.Forked: nil, recording.Gap: gapRecord} {
		b := emptyBench(t)
		child := b.claim(2, 0)
		b.write(child, eventRecord(stub.RecordForked, 8))
		b.send(startRecord, before, eventRecord(stub.RecordChild, 2))
		if got := b.storedLog(2)[0].Kind; got != want {
			t.Errorf("the child's log begins with %v, want %v", got, want)
		}
	}
}
