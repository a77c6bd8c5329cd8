//go:build linux && amd64

package player

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

// maxPrivateView bounds a private view of shared memory, which a copy has to compare with its source.
const maxPrivateView = 256 << 20

// A Guest is a process at some point of a Scene. Its mappings must be changed only by Apply and Play.
type Guest struct {
	*executor.Executor
	scene   *Scene
	process *process
}

// Copy returns a guest that shares nothing with g but the scene's cache.
func (g *Guest) Copy() (*Guest, error) {
	p := g.process
	if err := p.sync(); err != nil {
		return nil, g.Explain(err)
	}
	forked, err := p.guest.fork()
	if err != nil {
		return nil, g.Explain(err)
	}
	c := &Guest{Executor: forked.Executor, scene: g.scene}
	c.process = &process{session: p.session, id: p.id, first: p.first, time: p.time, guest: forked}
	for name, base := range p.guest.shared {
		if err := forked.copyShared(name, base); err != nil {
			defer c.Close()
			return nil, c.Explain(err)
		}
	}
	return c, nil
}

// copyShared gives a forked guest a Shared source of its own, in place of the one at base.
func (g *guest) copyShared(name string, base uint64) (err error) {
	sources := g.session.sources
	if g.shared[name], err = sources.newShared(); err != nil {
		return err
	}
	if err := sources.copyShared(g.shared[name], base); err != nil {
		return err
	}
	for i := range g.space.regions {
		r := &g.space.regions[i]
		if r.source.Kind != recording.Shared || r.base != base {
			continue
		}
		if r.base = g.shared[name]; r.backing == executor.Shared || !r.wasWritable {
			g.Map(r.start, r.end-r.start, r.protection, r.backing, r.base+r.offset)
		} else if err := g.movePrivateView(r); err != nil {
			return err
		}
	}
	return g.Sync()
}

func (s *sources) copyShared(to, from uint64) error {
	for next, end := int64(from), int64(from+stride); ; {
		start, err := s.shared.Seek(next, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= end {
			return nil
		}
		hole, holeErr := s.shared.Seek(start, unix.SEEK_HOLE)
		if err := errors.Join(err, holeErr); err != nil {
			return fmt.Errorf("searching shared memory: %w", err)
		}
		next = min(hole, end)
		if _, err := io.Copy(io.NewOffsetWriter(s.shared, start+int64(to-from)), io.NewSectionReader(s.shared, start, next-start)); err != nil {
			return err
		}
	}
}

func (g *guest) movePrivateView(r *region) error {
	size := r.end - r.start
	if size > maxPrivateView {
		return fmt.Errorf("the process has a private view of over %d MiB of shared memory, which cannot be copied", maxPrivateView>>20)
	}
	content, original := make([]byte, size), make([]byte, pageSize)
	g.Protect(r.start, size, unix.PROT_READ)
	if err := g.Fetch(content, []executor.Range{{Addr: r.start, Size: size}}); err != nil {
		return err
	}
	g.Map(r.start, size, readWrite, r.backing, r.base+r.offset)
	for at := uint64(0); at < size; at += pageSize {
		if _, err := g.session.sources.shared.ReadAt(original, int64(r.base+r.offset+at)); err != nil {
			return err
		} else if page := content[at:][:pageSize]; !bytes.Equal(page, original) {
			g.Write(r.start+at, page)
		}
	}
	g.Protect(r.start, size, r.protection)
	return nil
}

// Close ends the guest.
func (g *Guest) Close() { g.process.guest.close() }

// Play replays Events[i]. Its thread runs natively from wherever it stands. A failure may show only later.
func (g *Guest) Play(i int) error {
	if g.scene.IsOverrun(i) {
		return nil
	}
	p, e := g.process, &g.scene.Events[i]
	p.index = g.scene.Number(i)
	g.SetEvent(p.index)
	err := p.apply(e)
	if p.time = e.Time + e.Duration; err != nil {
		return g.Explain(err)
	}
	return nil
}

// Conclude is Play for an event at which the selected thread has arrived already.
func (g *Guest) Conclude(i int, arrival uint64, registers *executor.Registers) error {
	if g.scene.IsOverrun(i) {
		return nil
	}
	e := &g.scene.Events[i]
	digested, _ := binary.Append(nil, binary.LittleEndian, registers[:recording.RIP+1])
	if arrival != expectedArrival(e) || crc32.Checksum(digested, crc32.MakeTable(crc32.Castagnoli)) != e.Digest {
		return g.Explain(&executor.Failure{Event: g.scene.Number(i), Arrival: arrival, Registers: *registers})
	}
	g.SetEvent(g.scene.Number(i))
	if g.process.time = e.Time + e.Duration; e.Kind == recording.Call {
		g.SetResult(e.Result)
	}
	g.process.session.sources.anticipate(e.Effects) // or a file that is new here would be copied before it is whole
	return g.process.guest.applyEffects(e)
}

// Apply makes a change that need not be in the log.
func (g *Guest) Apply(thread uint32, f recording.Effect) error {
	return g.process.guest.applyEffect(thread, &f)
}

// Await returns when all that was asked of the guest is done.
func (g *Guest) Await() error { return g.Explain(nil) }

// Explain returns the guest's failure in the recording's terms, or else err.
func (g *Guest) Explain(err error) error { return g.process.explain(err) }

// Ready returns when the files that are mapped are whole, as they must be before they are read or run.
func (g *Guest) Ready() error { return g.process.session.sources.await() }

// Threads lists them in order.
func (g *Guest) Threads() []uint32 { return slices.Sorted(maps.Keys(g.process.guest.slots)) }

// Select chooses the thread that the Executor's methods apply to.
func (g *Guest) Select(thread uint32) error { return g.process.guest.selectThread(thread) }

// StartThread adds one that is not in the log.
func (g *Guest) StartThread(thread uint32) error { return g.process.guest.startThread(thread) }
