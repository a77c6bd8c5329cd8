//go:build linux && amd64

package player

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

const (
	// batchSize is how much memory goes into one event.
	batchSize = 1 << 20
	// How much address space is searched for written pages: with the kernel's help, and without.
	maxSearched, maxCompared = 256 << 30, 4 << 30
	readWrite                = unix.PROT_READ | unix.PROT_WRITE
)

// A capture writes a guest's state as the events of a keyframe. It leaves the guest as it was, even
// when it fails.
type capture struct {
	*guest
	time time.Duration
	emit func(*recording.Event) error

	batch    []byte
	original []byte
}

// capture passes on a keyframe of the state before the next event.
func (p *process) capture(emit func(*recording.Event) error) error {
	if p.guest == nil {
		return errors.New("the process's state is not known there")
	}
	c := capture{guest: p.guest, time: p.time, emit: emit, batch: make([]byte, batchSize), original: make([]byte, pageSize)}
	steps := []func() error{p.sync, c.check, c.begin, c.sharedSources, c.mappings, c.memory, c.protections, c.threads, c.textNotes}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return c.event(recording.Event{Kind: recording.End, Thread: c.start.Thread, Number: recording.Detached})
}

func (c *capture) event(e recording.Event) error {
	e.Time = c.time
	return c.emit(&e)
}

func (c *capture) changes(effects ...recording.Effect) error {
	for some := range slices.Chunk(effects, recording.MaxEventData/(2*maxLabel)) {
		if err := c.event(recording.Event{Kind: recording.Changes, Thread: c.start.Thread, Effects: some}); err != nil {
			return err
		}
	}
	return nil
}

// mayDiffer reports whether a mapping may have pages of its own.
func (m *mapping) mayDiffer() bool { return m.wasWritable && m.backing != executor.Shared }

// check refuses a state that a keyframe would not hold exactly, or only at great cost.
func (c *capture) check() error {
	var writable uint64
	for _, r := range c.space.regions {
		if base, ok := c.shared[r.source.Name]; r.source.Kind == recording.Shared && (!ok || base != r.base) {
			return errors.New("the process is in the middle of giving up shared memory")
		}
		if !r.mayDiffer() {
			continue
		}
		// A page that was written with what it showed no longer follows its source.
		if writable += r.end - r.start; r.backing == executor.SharedPrivately && !c.KnowsPrivatePages() {
			return errors.New("the process has a private view of shared memory")
		}
	}
	if c.space.lost || writable > maxSearched || writable > maxCompared && !c.KnowsPrivatePages() {
		return errors.New("the process has mapped too much to search")
	}
	return nil
}

func (c *capture) begin() error { return c.event(c.start) }

// sharedSources fills each through a window, while nothing else is mapped.
func (c *capture) sharedSources() error {
	file, window := c.session.sources.shared, c.window()
	for _, name := range slices.Sorted(maps.Keys(c.shared)) {
		base := int64(c.shared[name])
		for next := base; ; {
			start, err := file.Seek(next, unix.SEEK_DATA)
			if errors.Is(err, unix.ENXIO) || err == nil && start >= base+stride {
				break
			}
			end, holeErr := file.Seek(start, unix.SEEK_HOLE)
			if err := errors.Join(err, holeErr); err != nil {
				return fmt.Errorf("searching shared memory: %w", err)
			}
			next = min(end, start+batchSize, base+stride)
			data := c.batch[:next-start]
			if _, err := file.ReadAt(data, start); err != nil {
				return err
			}
			effects := []recording.Effect{{
				Op: recording.Map, Addr: window, Size: batchSize, Offset: uint64(start - base), Value: readWrite,
				Source: recording.Source{Kind: recording.Shared, Name: name},
			}}
			for i := 0; i < len(data); i += pageSize {
				if page := data[i:][:pageSize]; !bytes.Equal(page, zeroPage[:]) {
					effects = appendPage(effects, window+uint64(i), page)
				}
			}
			if len(effects) == 1 {
				continue
			}
			if err := c.changes(append(effects, recording.Effect{Op: recording.Unmap, Addr: window, Size: batchSize})...); err != nil {
				return err
			}
		}
	}
	return nil
}

// window returns an address that is far from the gates and the reserved range.
func (c *capture) window() uint64 {
	const step = 1 << 44
	l, addr := c.start.Layout, uint64(step)
	for addr-(l.Reserved-batchSize) < l.ReservedSize+batchSize || l.Gate-addr+pageSize < 2*batchSize || l.ProbeGate-addr+pageSize < 2*batchSize {
		addr += step
	}
	return addr
}

var zeroPage [pageSize]byte

// appendPage adds a Write of a page, or extends the last. Pages at consecutive addresses must follow
// each other in one buffer.
func appendPage(effects []recording.Effect, addr uint64, page []byte) []recording.Effect {
	if n := len(effects) - 1; n >= 0 && effects[n].Op == recording.Write && effects[n].Addr+uint64(len(effects[n].Data)) == addr {
		effects[n].Data = effects[n].Data[:len(effects[n].Data)+pageSize]
		return effects
	}
	return append(effects, recording.Effect{Op: recording.Write, Addr: addr, Data: page})
}

// mappings maps all at once, and writable if it ever was. Neighbours then are one mapping to the
// kernel, as they may have to be for a later Remap.
func (c *capture) mappings() error {
	var effects []recording.Effect
	for _, r := range c.space.regions {
		f := recording.Effect{
			Op: recording.Map, Addr: r.start, Size: r.end - r.start, Offset: r.offset, Value: r.protection,
			Source: r.source, Data: []byte(r.label),
		}
		if r.wasWritable {
			f.Value = readWrite
		}
		if r.backing == executor.SharedPrivately {
			f.Value |= recording.PrivateView
		}
		effects = append(effects, f)
	}
	return c.changes(effects...)
}

func (c *capture) protections() error {
	var effects []recording.Effect
	for _, r := range c.space.regions {
		if r.wasWritable && r.protection != readWrite {
			effects = append(effects, recording.Effect{Op: recording.Protect, Addr: r.start, Size: r.end - r.start, Value: r.protection})
		}
	}
	return c.changes(effects...)
}

// memory leaves the pages of files to the last, so that a replay unpacks those meanwhile.
func (c *capture) memory() error {
	for _, ofFiles := range []bool{false, true} {
		for _, r := range c.space.regions {
			if r.mayDiffer() && (r.backing == executor.Files) == ofFiles {
				if err := c.region(&r); err != nil {
					return err
				}
			}
		}
	}
	return c.Sync()
}

func (c *capture) region(r *region) error {
	all := executor.Range{Addr: r.start, Size: r.end - r.start}
	if r.protection&unix.PROT_READ == 0 {
		c.Protect(all.Addr, all.Size, unix.PROT_READ)
		defer c.Protect(all.Addr, all.Size, r.protection)
		if err := c.Sync(); err != nil {
			return err
		}
	}
	var ranges []executor.Range
	size := 0
	err := c.PrivatePages(all, func(addr uint64) (err error) {
		if n := len(ranges) - 1; n >= 0 && ranges[n].Addr+ranges[n].Size == addr {
			ranges[n].Size += pageSize
		} else {
			ranges = append(ranges, executor.Range{Addr: addr, Size: pageSize})
		}
		if size += pageSize; size == batchSize {
			err = c.pages(r, ranges, c.batch)
			ranges, size = ranges[:0], 0
		}
		return err
	})
	if err != nil || size == 0 {
		return err
	}
	return c.pages(r, ranges, c.batch[:size])
}

// pages fetches some of a region into data, and writes what differs from the region's source.
func (c *capture) pages(r *region, ranges []executor.Range, data []byte) error {
	if err := c.Fetch(data, ranges); err != nil {
		return err
	}
	var effects []recording.Effect
	for _, each := range ranges {
		for addr := each.Addr; addr < each.Addr+each.Size; addr, data = addr+pageSize, data[pageSize:] {
			if page := data[:pageSize]; !c.isOriginal(r, addr, page) {
				effects = appendPage(effects, addr, page)
			}
		}
	}
	return c.changes(effects...)
}

func (c *capture) isOriginal(r *region, addr uint64, page []byte) bool {
	switch r.backing {
	case executor.Anonymous:
		return bytes.Equal(page, zeroPage[:])
	case executor.Files:
		_, err := c.session.sources.files.ReadAt(c.original, int64(r.base+r.from(addr).offset))
		return err == nil && bytes.Equal(page, c.original)
	}
	return false
}

// threads needs nothing for a call that is under way: its Return is in the log.
func (c *capture) threads() error {
	for _, thread := range slices.Sorted(maps.Keys(c.slots)) {
		if err := c.selectThread(thread); err != nil {
			return err
		}
		registers, area, err := c.FetchThread()
		if err == nil {
			err = c.event(recording.Event{Kind: recording.ThreadStart, Thread: thread, Effects: []recording.Effect{
				{Op: recording.SetRegisters, Value: 1<<recording.NumRegisters - 1, Data: registers},
				{Op: recording.SetVectors, Data: cpu.AppendVectors(nil, area)},
			}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
