//go:build linux && amd64

package player

import (
	"fmt"
	"maps"
	"slices"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// guest is one address space and its threads, in the recording's terms.
type guest struct {
	*executor.Executor
	session *session
	start   recording.Event // that made the address space, without its effects
	space   space

	slots    map[uint32]int // the executor's, by thread
	free     []int
	selected int
	shared   map[string]uint64 // offsets in sources.shared, by name
	archives archives
}

const (
	noSlot        = -1
	maxSharedName = 32
)

func startGuest(s *session, start *recording.Event, event uint64) (*guest, error) {
	l := start.Layout
	e, err := s.sandbox.Start(l.Reserved, l.ReservedSize)
	if err != nil {
		return nil, err
	}
	s.started = true
	e.SetEvent(event)
	e.SetGates(l.Gate, l.ProbeGate)
	return &guest{
		Executor: e, session: s, slots: map[uint32]int{}, selected: noSlot, shared: map[string]uint64{},
		start: recording.Event{Kind: recording.Start, Thread: start.Thread, Number: start.Number, Text: start.Text, Layout: l},
	}, nil
}

func (g *guest) fork() (*guest, error) {
	e, err := g.Fork()
	if err != nil {
		return nil, err
	}
	return &guest{
		Executor: e, session: g.session, slots: maps.Clone(g.slots), free: slices.Clone(g.free),
		selected: g.selected, shared: map[string]uint64{}, start: g.start, space: g.space.clone(),
		archives: maps.Clone(g.archives),
	}, nil
}

func (g *guest) close() {
	g.Close()
	for _, offset := range g.shared {
		g.session.sources.freeShared(offset)
	}
}

func (g *guest) startThread(thread uint32) error {
	if _, ok := g.slots[thread]; ok {
		return nil
	}
	slot := len(g.slots)
	if n := len(g.free); n > 0 {
		slot, g.free = g.free[n-1], g.free[:n-1]
	} else if slot == executor.MaxThreads {
		return fmt.Errorf("a process has more than the %d threads that a replay can hold", executor.MaxThreads)
	}
	g.slots[thread] = slot
	return nil
}

func (g *guest) endThread(thread uint32) {
	if slot, ok := g.slots[thread]; ok {
		g.free = append(g.free, slot)
		delete(g.slots, thread)
	}
}

func (g *guest) endAllThreads() {
	clear(g.slots)
	g.free = nil
}

func (g *guest) selectThread(thread uint32) error {
	slot, ok := g.slots[thread]
	if !ok {
		return fmt.Errorf("the recording is %w: thread %d acts before it starts", recording.ErrCorrupt, thread)
	}
	if slot != g.selected {
		g.selected = slot
		g.SelectThread(slot)
	}
	return nil
}

// needsFiles reports whether an effect has to wait until the files are unpacked. Those that build
// a keyframe mostly need not.
func (g *guest) needsFiles(f *recording.Effect) bool {
	switch f.Op {
	case recording.Map, recording.Unmap, recording.Protect, recording.SetRegisters, recording.SetVectors, recording.Texts:
		return false
	case recording.Write, recording.Copy:
		return f.Source.Kind == recording.File || g.space.showsFile(f.Addr, max(f.Size, uint64(len(f.Data))))
	}
	return true
}

func (g *guest) applyEffect(thread uint32, f *recording.Effect) error {
	if sources := g.session.sources; len(sources.unpacking) > 0 && g.needsFiles(f) {
		if err := sources.await(); err != nil {
			return err
		}
	}
	switch f.Op {
	case recording.Write:
		g.Write(f.Addr, f.Data)
	case recording.Copy:
		return g.copy(f)
	case recording.Keep:
		return g.keep(f)
	case recording.SetRegisters, recording.SetVectors:
		return g.setState(thread, f)
	case recording.Map:
		return g.mapSource(f)
	case recording.Unmap:
		g.Unmap(f.Addr, f.Size)
		g.space.unmap(f.Addr, f.Size)
	case recording.Protect:
		g.Protect(f.Addr, f.Size, f.Value)
		g.space.protect(f.Addr, f.Size, f.Value)
	case recording.Remap:
		g.Remap(f.Addr, f.Size, f.Offset, f.Value)
		g.space.remap(f.Addr, f.Size, f.Offset, f.Value)
	case recording.Discard:
		g.Discard(f.Addr, f.Size)
	case recording.Release:
		return g.release(f.Source.Name)
	case recording.Texts:
		g.noteTexts(f)
	case recording.Sent:
		g.Check(f.Addr, f.Size, f.Value)
		g.session.response.take(f)
	case recording.Received:
		if t := &g.session.request; t.Size > 0 && t.process.guest == g {
			t.take(f)
		}
	case recording.Print, recording.PrintData, recording.Remark:
		if !g.session.seeking {
			g.tell(f)
		}
	}
	return nil
}

func (g *guest) tell(f *recording.Effect) {
	s := g.session
	switch stream := s.route(f.Value); {
	case f.Op != recording.Remark && stream == 0:
	case f.Op == recording.Print:
		g.Print(stream, f.Addr, f.Size)
	case f.Op == recording.PrintData:
		g.Echo(stream, f.Data)
	case f.Value == 1 && !s.alone:
		s.noteMissing("%s", quote(string(f.Data)))
	case g.Sync() == nil:
		s.options.Remark(quote(string(f.Data)))
	}
}

func (g *guest) release(name string) error {
	offset, ok := g.shared[name]
	if !ok {
		return nil
	}
	if err := g.Sync(); err != nil {
		return err
	}
	g.session.sources.freeShared(offset)
	delete(g.shared, name)
	return nil
}

func (g *guest) setState(thread uint32, f *recording.Effect) error {
	if err := g.selectThread(thread); err != nil {
		return err
	}
	if f.Op == recording.SetRegisters {
		g.SetRegisters(f.Value, f.Data)
		return nil
	}
	area, err := cpu.XSaveArea(f.Data)
	if err == nil {
		g.SetVectors(area)
	}
	return err
}

func (g *guest) copy(f *recording.Effect) error {
	switch f.Source.Kind {
	case recording.Pages, recording.Object:
		return g.session.sources.eachPiece(f, func(done uint64, piece []byte) error {
			g.Write(f.Addr+done, piece)
			return g.Err()
		})
	case recording.File:
		g.Copy(f.Addr, f.Size, executor.Files, g.session.sources.file(f.Source.Name)+f.Offset)
		return nil
	case recording.Shared:
		offset, err := g.sharedOffset(f)
		if err == nil {
			g.Copy(f.Addr, f.Size, executor.Shared, offset)
		}
		return err
	}
	return fmt.Errorf("the recording is %w: it copies from a source that holds nothing", recording.ErrCorrupt)
}

func (g *guest) keep(f *recording.Effect) error {
	offset, err := g.sharedOffset(f)
	if err == nil {
		g.Keep(f.Addr, f.Size, offset)
	}
	return err
}

// sharedOffset places an effect's range of a Shared source, which begins with its first use.
func (g *guest) sharedOffset(f *recording.Effect) (_ uint64, err error) {
	if len(f.Source.Name) > maxSharedName {
		return 0, fmt.Errorf("the recording is %w: it names shared memory with %d bytes", recording.ErrCorrupt, len(f.Source.Name))
	}
	if f.Op != recording.Map && (f.Offset > stride || f.Size > stride-f.Offset) {
		return 0, fmt.Errorf("the program used a file beyond the %d GiB that a replay can hold", stride>>30)
	}
	base, ok := g.shared[f.Source.Name]
	if !ok {
		if base, err = g.session.sources.newShared(); err != nil {
			return 0, err
		}
		g.shared[f.Source.Name] = base
	}
	return base + f.Offset, nil
}

func (g *guest) mapSource(f *recording.Effect) (err error) {
	backing, offset := executor.Anonymous, uint64(0)
	switch f.Source.Kind {
	case recording.Zeros:
	case recording.File:
		backing, offset = executor.Files, g.session.sources.file(f.Source.Name)+f.Offset
	case recording.Shared:
		offset, err = g.sharedOffset(f)
		if backing = executor.Shared; f.Value&recording.PrivateView != 0 {
			backing = executor.SharedPrivately
		}
	default:
		err = fmt.Errorf("the recording is %w: it maps a source that cannot be mapped", recording.ErrCorrupt)
	}
	if err == nil {
		g.Map(f.Addr, f.Size, f.Value, backing, offset)
		g.space.add(f, backing, offset)
	}
	return err
}
