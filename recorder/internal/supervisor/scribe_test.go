//go:build linux && amd64

package supervisor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

// ringRecord lays out a record as the stub does. fixed begins with room for the header.
func ringRecord[T any](kind uint32, fixed T, data ...byte) []byte {
	b := slices.Concat(bytesOf(&fixed), data)
	binary.LittleEndian.PutUint32(b, kind)
	binary.LittleEndian.PutUint32(b[4:], uint32(len(b)))
	return append(b, make([]byte, -len(b)&7)...)
}

func eventRecord(kind, number uint32) []byte {
	return ringRecord(kind, stub.EventRecord{Number: number})
}

func effectRecord(kind uint32, address, value uint64, data ...byte) []byte {
	return ringRecord(kind, stub.EffectRecord{Address: address, Value: value}, data...)
}

var (
	startRecord = ringRecord(stub.RecordStart, stub.StartRecord{Pid: 7}, []byte("/program")...)
	enterRecord = ringRecord(stub.RecordEnter, stub.EnterRecord{Args: [6]uint64{3, 0x1000, 2, 9, 9, 9}}) // read
	exitRecord  = ringRecord(stub.RecordExit, stub.ExitRecord{Result: 2})
	writeRecord = effectRecord(stub.RecordWrite, 0x1000, 0, 'h', 'i')
)

// bench is a process whose ring the test writes.
type bench struct {
	*process
	t    *testing.T
	dir  string
	gaps []string
}

// newBench uses data for the ring, and starts at position.
func newBench(t *testing.T, data []byte, position uint64) *bench {
	b := &bench{t: t, dir: t.TempDir()}
	store, err := recording.Create(b.dir, recording.Manifest{})
	b.must(err)
	log := store.AppendLog(recording.RootLog)
	b.process = &process{
		ring: &ring{header: &stub.Ring{Head: position}, data: data, tail: position},
		scribe: scribe{
			clock: newClock(time.Now()), store: store, log: log, willPrint: map[uint32][]stub.EffectRecord{},
			paths: func([]byte) []byte { return []byte("/path") },
			onGap: func(reason string) { b.gaps = append(b.gaps, reason) },
		},
	}
	return b
}

func emptyBench(t *testing.T) *bench { return newBench(t, make([]byte, stub.RingDataSize), 0) }

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// send writes records at the head, and has the ring drained.
func (b *bench) send(records ...[]byte) {
	content, h := slices.Concat(records...), b.ring.header
	copy(b.ring.data, content[copy(b.ring.data[h.Head%stub.RingDataSize:], content):])
	b.moveHead(h.Head + uint64(len(content)))
}

func (b *bench) moveHead(head uint64) {
	b.ring.header.Head = head
	b.drain(&Tree{shared: new(stub.Tree)})
	if b.ring.header.Tail != b.ring.head() && b.ring.header.Drained > 0 {
		b.t.Fatalf("the ring is drained to %d of %d", b.ring.header.Tail, head)
	}
}

// stored ends the log, and reads it back with all that it refers to. Times are left out.
func (b *bench) stored() []recording.Event {
	store := b.scribe.store
	b.scribe.finish(recording.Killed, 9)
	b.must(errors.Join(b.scribe.err, store.Close()))
	r, err := recording.Open(b.dir)
	b.must(err)
	defer r.Close()
	return b.read(r, r.OpenLog, recording.RootLog)
}

func (b *bench) read(r *recording.Recording, open func(uint32) (*recording.LogReader, error), id uint32) (events []recording.Event) {
	log, err := open(id)
	b.must(err)
	defer log.Close()
	for {
		next, err := log.Next()
		if err == io.EOF {
			return events
		}
		b.must(err)
		e := *next
		e.Time, e.Duration, e.Args, e.Effects = 0, 0, append([]uint64(nil), e.Args...), nil
		for _, f := range next.Effects {
			f.Data = append([]byte(nil), f.Data...)
			e.Effects = append(e.Effects, f)
			switch f.Op {
			case recording.Copy:
				b.must(r.ReadPages(make([]byte, f.Size), f.Offset))
			case recording.SetVectors:
				_, err := cpu.XSaveArea(f.Data)
				b.must(err)
			}
		}
		if events = append(events, e); e.Kind == recording.Keyframe {
			b.readKeyframe(r, e.Number)
		}
	}
}

// A guest that uses a keyframe's number twice can make it disappear, which harms only itself.
func (b *bench) readKeyframe(r *recording.Recording, id uint32) {
	if log, err := r.OpenKeyframe(id); err == nil {
		b.must(log.Close())
		b.read(r, r.OpenKeyframe, id)
	}
}

func (b *bench) wantKinds(want ...recording.Kind) []recording.Event {
	b.t.Helper()
	events := b.stored()
	var got []recording.Kind
	for _, e := range events {
		got = append(got, e.Kind)
	}
	if !slices.Equal(got, append(want, recording.End)) {
		b.t.Fatalf("the log has %v, want %v and its end", got, want)
	}
	return events
}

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
	b := newBench(t, make([]byte, stub.RingDataSize), uint64(stub.RingDataSize-len(enterRecord)-8))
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
		{effectRecord(stub.RecordWrite, 0, 0, make([]byte, stub.MaxRecordData)...), 30},
	} {
		b, count := emptyBench(t), 0
		b.send(enterRecord, bytes.Repeat(c.record, c.count), exitRecord)
		for _, e := range b.stored() {
			count += len(e.Effects)
		}
		if count != c.count || len(b.gaps) > 0 {
			t.Errorf("%d of %d effects are stored, with gaps %q", count, c.count, b.gaps)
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
		"unknown stream":     effectRecord(stub.RecordPrint, 0, 3),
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
			b.send(eventRecord(stub.RecordKeyframe, 2), startRecord, eventRecord(stub.RecordKeyframeEnd, 0), enterRecord)
			events := b.wantKinds(recording.Start, recording.Gap, recording.Keyframe, recording.Enter)
			if events[1].Text != errDamaged.Error() || len(b.gaps) != 1 {
				t.Errorf("the reason is %q, of %q", events[1].Text, b.gaps)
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
	for kind := uint32(stub.RecordForked); kind <= stub.RecordKeyframeEnd; kind++ {
		events = append(events, eventRecord(kind, 2)...)
	}
	for kind := uint32(stub.RecordUnmap); kind <= stub.RecordSaw; kind++ {
		effects = append(effects, effectRecord(kind, 0x1000, 1)...)
	}
	for _, records := range [][]byte{
		events, effects, writeRecord, ringRecord(stub.RecordClock, stub.ClockRecord{}),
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
	data := make([]byte, stub.RingDataSize)
	f.Fuzz(func(t *testing.T, content []byte, position uint64, jump int64) {
		clear(data)
		content = content[:min(len(content), len(data))]
		b := newBench(t, data, position&^7)
		b.send(content)
		b.moveHead(b.ring.header.Head + uint64(jump))
		b.send(content)
		b.stored()
	})
}
