//go:build linux && amd64

package supervisor

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/internal/testimony"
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

// bench is a supervisor whose rings the test writes. It is its own Catalog.
type bench struct {
	*Supervisor
	t     *testing.T
	dir   string
	calls []*recording.Invocation
	gaps  []recording.Interruption
}

func (b *bench) AddInvocation(call *recording.Invocation) {
	b.calls = append(b.calls, cloneInvocation(call))
}
func (b *bench) AddInterruption(gap recording.Interruption) { b.gaps = append(b.gaps, gap) }

func (b *bench) AddTestimony(*testimony.Testimony) {}

// newBench has the root's ring start at position.
func newBench(t *testing.T, position uint64) *bench {
	b := &bench{t: t, dir: t.TempDir()}
	writer, err := recording.Create(b.dir, recording.Manifest{})
	b.must(errors.Join(err, writer.Close()))
	tree, err := NewTree(false)
	b.must(err)
	t.Cleanup(func() {
		tree.Close()
		b.must(unix.Munmap(tree.front))
	})
	b.Supervisor = New(tree, Config{Started: time.Now(), Open: func() (*recording.Writer, Catalog, error) {
		writer, err := recording.Reopen(b.dir)
		return writer, b, err
	}})
	t.Cleanup(b.examiner.Close)
	b.meetProcesses()
	b.openNow()
	root := b.slots[RootSlot].ring
	root.header.Head, root.tail = position, position
	return b
}

func emptyBench(t *testing.T) *bench { return newBench(t, 0) }

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// claim does what a stub does for a new process, and returns its slot.
func (b *bench) claim(log, role uint32) int {
	slot := b.tree.shared.Reach
	b.tree.shared.Slot[slot] = stub.Slot{State: stub.SlotInUse, Log: log, Role: role}
	b.tree.shared.Reach++
	b.round()
	return int(slot)
}

// write puts records at the head of a ring.
func (b *bench) write(slot int, records ...[]byte) {
	content, r := slices.Concat(records...), b.slots[slot].ring
	copy(r.data, content[copy(r.data[r.header.Head%stub.RingDataSize:], content):])
	r.header.Head += uint64(len(content))
}

// send writes the root's records, and has them read.
func (b *bench) send(records ...[]byte) {
	b.write(RootSlot, records...)
	b.moveHead(b.slots[RootSlot].ring.header.Head)
}

func (b *bench) moveHead(head uint64) {
	r := b.slots[RootSlot].ring
	r.header.Head = head
	if b.round(); r.header.Tail != r.head() && r.header.Drained > 0 {
		b.t.Fatalf("the ring is drained to %d of %d", r.header.Tail, head)
	}
}

// stored ends the recording, and reads the root's log back with all that it refers to. Times are
// left out.
func (b *bench) stored() []recording.Event { return b.storedLog(recording.RootLog) }

func (b *bench) storedLog(id uint32) []recording.Event {
	b.RootEnded(syscall.WaitStatus(unix.SIGKILL))
	b.complete()
	b.must(b.report.Err)
	r, err := recording.Open(b.dir)
	b.must(err)
	defer r.Close()
	return b.read(r, r.OpenLog, id)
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
			switch {
			case f.Source.Kind == recording.Pages:
				b.must(r.ReadPages(make([]byte, f.Size), f.Offset))
			case f.Op == recording.SetVectors:
				_, err := cpu.XSaveArea(f.Data)
				b.must(err)
			}
		}
		if events = append(events, e); e.Kind == recording.Keyframe {
			b.readKeyframe(r, e.Number)
		}
	}
}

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
