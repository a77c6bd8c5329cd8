//go:build linux && amd64

package supervisor

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

func TestCallIsOneEvent(t *testing.T) {
	b := emptyBench(t)
	b.send(eventRecord(stub.RecordThread, 7), enterRecord, writeRecord, exitRecord)
	want := recording.Event{
		Kind: recording.Call, Thread: 7, Args: []uint64{3, 0x1000, 2}, Result: 2,
		Effects: []recording.Effect{{Op: recording.Write, Addr: 0x1000, Data: []byte("hi")}},
	}
	if got := b.wantKinds(recording.Call)[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestCallAcrossDrainsAndTheRingsEnd(t *testing.T) {
	b := newBench(t, uint64(stub.RingDataSize-len(enterRecord)-8))
	b.send(enterRecord)
	b.send(ringRecord(stub.RecordSkip, stub.Record{}), writeRecord, exitRecord)
	if got := b.wantKinds(recording.Enter, recording.Return)[1]; got.Result != 2 || len(got.Effects) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestLargeEventsAreContinued(t *testing.T) {
	for _, c := range []struct {
		record []byte
		count  int
	}{
		{effectRecord(stub.RecordUnmap, 0, 0), 2 * recording.MaxEffects},
		{effectRecord(stub.RecordSaw, 0, 0, make([]byte, stub.MaxRecordData)...), 30},
	} {
		b, count := emptyBench(t), 0
		b.send(enterRecord, bytes.Repeat(c.record, c.count), exitRecord)
		for _, e := range b.stored() {
			count += len(e.Effects)
		}
		if count != c.count || len(b.gaps) > 0 {
			t.Errorf("%d of %d effects are stored, with gaps %q", count, c.count, b.report.Gaps)
		}
	}
}

func TestPagesAreJoinedAndShared(t *testing.T) {
	const size = recording.PageSize
	one, two := bytes.Repeat([]byte{1}, size), bytes.Repeat([]byte{2}, size)
	b := emptyBench(t)
	b.send(effectRecord(stub.RecordPages, 0x10000, 0, slices.Concat(one, two, two)...))
	pages := recording.Source{Kind: recording.Pages}
	want := []recording.Effect{
		{Op: recording.Copy, Addr: 0x10000, Size: 2 * size, Source: pages},
		{Op: recording.Copy, Addr: 0x10000 + 2*size, Size: size, Offset: size, Source: pages},
	}
	if got := b.wantKinds(recording.Changes)[0].Effects; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestDamageIsAGapUntilAKeyframe(t *testing.T) {
	for name, damage := range map[string][]byte{
		"no size":            make([]byte, 8),
		"past the head":      bytes.Repeat([]byte{0x10}, 8),
		"short record":       ringRecord(stub.RecordEnter, stub.Record{}),
		"long record":        effectRecord(stub.RecordWrite, 0, 0, make([]byte, stub.MaxRecordData+1)...),
		"unknown type":       effectRecord(1000, 0, 0),
		"too few registers":  effectRecord(stub.RecordRegisters, 0, 0b11, make([]byte, 8)...),
		"unknown register":   effectRecord(stub.RecordRegisters, 0, 1<<recording.NumRegisters, make([]byte, 8)...),
		"short vectors":      effectRecord(stub.RecordVectors, 0, 0, 1),
		"short digest":       effectRecord(stub.RecordMapFile, 0, 0, 1),
		"part of a page":     effectRecord(stub.RecordPages, 0, 0, 1),
		"unknown stream":     effectRecord(stub.RecordPrint, 0, stub.Streams+1),
		"too many to print":  bytes.Repeat(effectRecord(stub.RecordWillPrint, 0, 1), maxWillPrint+1),
		"head behind a tail": nil,
	} {
		t.Run(name, func(t *testing.T) {
			b := emptyBench(t)
			b.send(startRecord)
			if damage == nil {
				b.moveHead(8)
			} else {
				b.send(damage)
			}
			b.send(enterRecord, writeRecord, exitRecord)
			b.send(eventRecord(stub.RecordKeyframe, 2), stateRecords(2), enterRecord)
			events := b.wantKinds(recording.Start, recording.Gap, recording.Keyframe, recording.Enter)
			if events[1].Text != errDamaged.Error() || len(b.report.Gaps) != 1 {
				t.Errorf("the reason is %q, of %q", events[1].Text, b.report.Gaps)
			}
		})
	}
}

func TestWriteUnderWayAtDeathIsPrinted(t *testing.T) {
	b := emptyBench(t)
	b.send(enterRecord, effectRecord(stub.RecordWillPrint, 0x1000, 1))
	got := b.wantKinds(recording.Enter, recording.Changes)[1].Effects
	if len(got) != 2 || got[0].Op != recording.Print || got[0].Addr != 0x1000 || got[1].Op != recording.Remark {
		t.Errorf("got %+v", got)
	}
}

// Whatever a guest leaves in its ring, and wherever it puts the head, the log must read back.
func FuzzRing(f *testing.F) {
	var events, effects []byte
	for kind := uint32(stub.RecordForked); kind <= stub.RecordStateEnd; kind++ {
		events = append(events, eventRecord(kind, 2)...)
	}
	for kind := uint32(stub.RecordUnmap); kind <= stub.RecordSaw; kind++ {
		effects = append(effects, effectRecord(kind, 0x1000, 1)...)
	}
	for _, records := range [][]byte{
		events, effects, writeRecord, callRecords, slices.Concat(eventRecord(stub.RecordKeyframe, 2), stateRecords(2)),
		socketRecord(stub.RecordConnected, "\x02\x00\x00\x50\x7f\x00\x00\x01"), socketRecord(stub.RecordSkipped, ""),
		ringRecord(stub.RecordClock, stub.ClockRecord{}),
		effectRecord(stub.RecordRegisters, 0, 1, make([]byte, 8)...),
		effectRecord(stub.RecordVectors, 0, 0, make([]byte, cpu.XSaveSize)...),
		effectRecord(stub.RecordPages, 0, 0, make([]byte, recording.PageSize)...),
		effectRecord(stub.RecordMapFile, 0, 5, make([]byte, 32)...),
		effectRecord(stub.RecordMapShared, 0, 3, 'a'),
	} {
		content := slices.Concat(startRecord, enterRecord, records, exitRecord)
		f.Add(content, uint64(0), int64(0))
		f.Add(content, -uint64(len(startRecord)), int64(-16))
	}
	f.Fuzz(func(t *testing.T, content []byte, position uint64, jump int64) {
		content = content[:min(len(content), stub.RingDataSize)]
		b := newBench(t, position&^7)
		b.send(content)
		b.moveHead(b.slots[RootSlot].ring.header.Head + uint64(jump))
		b.send(content)
		b.stored()
	})
}
