package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

const (
	pieceSize    = 1 << 20
	maxAncestors = 64
	// maxUnpacked bounds the work that a small file can cause.
	maxUnpacked = 32 << 30
	// What an event or an effect counts as, beside its data.
	itemSize   = 256
	executable = 4              // in a Map's protection
	whole      = math.MaxUint64 // as the last event: all that is stored
)

var errTooLarge = fmt.Errorf("the invocation unpacks to more than the limit of %d GiB", maxUnpacked>>30)

// A copier writes an excerpt of a recording that depends on nothing outside itself.
type copier struct {
	from    *recording.Recording
	objects replay.ObjectReader
	// programs are the files that were mapped as code, in this copy or an earlier one.
	programs map[string]bool

	to       *recording.Writer
	unpacked int64
	piece    []byte
	effects  []recording.Effect

	ownLog   uint32   // the one that is being copied, unless that is an ancestor's
	children []uint32 // of those
}

func (c *copier) begin(w *recording.Writer) {
	c.to, c.unpacked, c.piece, c.children = w, 0, make([]byte, pieceSize), nil
	if c.programs == nil {
		c.programs = map[string]bool{}
	}
}

// fromReplay begins at a keyframe of its own, which takes the place of the event before the request.
func (c *copier) fromReplay(w *recording.Writer, inv *recording.Invocation, o replay.Options) error {
	c.begin(w)
	log := w.CreateLogAt(inv.Log, inv.Request.First-1)
	var keyframe *recording.LogWriter
	err := replay.Keyframe(c.from, inv.Log, inv.Request.First, o, func(e *recording.Event) (err error) {
		if keyframe == nil {
			if keyframe, err = announce(log, inv.Log, e.Time); err != nil {
				return err
			}
		}
		return c.event(keyframe, e, true)
	})
	if err == nil {
		err = keyframe.Close()
	}
	if err != nil {
		return err
	}
	return c.events(log, inv.Log, inv.Request.First, inv.LastEvent)
}

// announce begins a log's only keyframe, which has the log's own number.
func announce(log *recording.LogWriter, id uint32, at time.Duration) (*recording.LogWriter, error) {
	err := log.Append(&recording.Event{Kind: recording.Keyframe, Number: id, Time: at})
	if err == nil {
		err = log.Flush()
	}
	return log.CreateKeyframe(id), err
}

// fromOrigin begins where a replay would.
func (c *copier) fromOrigin(w *recording.Writer, inv *recording.Invocation) error {
	c.begin(w)
	met := map[uint32]bool{}
	c.ownLog = inv.Log
	err := c.lineage(inv.Log, inv.Request.First, inv.LastEvent, met)
	// The response of a process that was started for its call is also its descendants' work.
	for i := 0; inv.Stream != 0 && err == nil && i < len(c.children); i++ {
		if c.ownLog = c.children[i]; met[c.ownLog] {
			return fmt.Errorf("the recording is %w: log %d starts twice", recording.ErrCorrupt, c.ownLog)
		}
		met[c.ownLog] = true
		err = c.events(c.to.CreateLogAt(c.ownLog, 1), c.ownLog, 1, whole)
	}
	return err
}

// lineage copies what is needed to replay a log from first to last, its ancestors' logs included.
func (c *copier) lineage(id uint32, first, last uint64, met map[uint32]bool) error {
	if met[id] || len(met) > maxAncestors {
		return fmt.Errorf("the recording is %w: log %d descends from itself, or from too many", recording.ErrCorrupt, id)
	}
	met[id] = true
	origin, err := c.from.Origin(id, first)
	if err == nil && origin.Opening == parts.AtFork {
		err = c.lineage(origin.Parent, origin.ParentEvent, origin.ParentEvent, met)
	}
	if err != nil {
		return err
	}
	log := c.to.CreateLogAt(id, origin.Event)
	if origin.Opening == parts.AtKeyframe {
		if err := c.keyframe(log, id, origin); err != nil {
			return err
		}
	}
	return c.events(log, id, log.Next(), last)
}

func (c *copier) keyframe(log *recording.LogWriter, id uint32, origin parts.Origin) error {
	in, err := c.from.OpenKeyframe(origin.Keyframe)
	if err != nil {
		return err
	}
	defer in.Close()
	var out *recording.LogWriter
	for {
		e, err := in.Next()
		if err == io.EOF {
			return out.Close()
		}
		if err == nil && out == nil {
			out, err = announce(log, id, e.Time)
		}
		if err == nil {
			err = c.event(out, e, false)
		}
		if err != nil {
			return err
		}
	}
}

// events copies a stretch of a log, and closes it.
func (c *copier) events(out *recording.LogWriter, id uint32, first, last uint64) error {
	in, err := c.from.OpenLogAt(id, first)
	if err != nil {
		return err
	}
	defer in.Close()
	for number := first; number <= last; number++ {
		e, err := in.Next()
		if last == whole && (err == io.EOF || err == io.ErrUnexpectedEOF) {
			break
		} else if err == io.EOF || err == nil && in.Number() != number {
			return fmt.Errorf("the recording is %w: log %d lacks event %d", recording.ErrCorrupt, id, number)
		} else if err != nil {
			return err
		}
		if e.Kind == recording.Child && e.Number != 0 && id == c.ownLog {
			c.children = append(c.children, e.Number)
		}
		if err := c.event(out, e, false); err != nil {
			return err
		}
	}
	// This is ignored if the log has ended.
	return errors.Join(out.Append(&recording.Event{Kind: recording.End, Number: recording.Detached}), out.Close())
}

// event copies one, with all that it refers to. With packWrites, which is only for those that go to
// writable memory, their data moves to packs.
func (c *copier) event(out *recording.LogWriter, e *recording.Event, packWrites bool) error {
	copied := *e
	if e.Kind == recording.Keyframe {
		copied.Kind, copied.Number = recording.Changes, 0 // it keeps the numbers of the later ones
	}
	for i := range e.Effects {
		if f := &e.Effects[i]; f.Source.Kind == recording.Pages {
			c.from.Prefetch(f.Offset)
		}
	}
	c.effects = c.effects[:0]
	for _, f := range e.Effects {
		err := c.count(itemSize + len(f.Data) + len(f.Source.Name))
		switch {
		case err != nil:
		case f.Op == recording.Write && packWrites:
			err = c.addData(out, f.Addr, f.Data)
		case f.Source.Kind == recording.Pages || f.Source.Kind == recording.Object:
			err = c.copyBytes(out, &f)
		case f.Source.Kind == recording.File:
			c.effects, err = append(c.effects, f), c.file(&f)
		default:
			c.effects = append(c.effects, f)
		}
		if err != nil {
			return err
		}
	}
	if len(c.effects) > recording.MaxEffects {
		return errors.New("one event reads more than an exported file can hold")
	}
	copied.Effects = c.effects
	if err := c.count(itemSize + len(e.Text)); err != nil {
		return err
	}
	return out.Append(&copied)
}

func (c *copier) copyBytes(out *recording.LogWriter, f *recording.Effect) (err error) {
	if f.Op != recording.Copy || f.Source.Kind == recording.Object && c.objects == nil {
		return fmt.Errorf("the recording is %w: it refers to bytes that it does not hold", recording.ErrCorrupt)
	}
	for done := uint64(0); done < f.Size && err == nil; done += pieceSize {
		piece := c.piece[:min(f.Size-done, pieceSize)]
		if f.Source.Kind == recording.Pages {
			err = c.from.ReadPages(piece, f.Offset+done)
		} else {
			err = c.objects.ReadAt(context.Background(), f.Source.Name, piece, f.Offset+done)
		}
		if err == nil {
			err = c.addData(out, f.Addr+done, piece)
		}
	}
	return err
}

func (c *copier) addData(out *recording.LogWriter, addr uint64, data []byte) error {
	if err := c.count(len(data)); err != nil {
		return err
	}
	offset, err := out.AddData(data)
	c.effects = append(c.effects, recording.Effect{
		Op: recording.Copy, Addr: addr, Size: uint64(len(data)), Offset: offset, Source: recording.Source{Kind: recording.Pages},
	})
	return err
}

func (c *copier) file(f *recording.Effect) error {
	name := f.Source.Name
	if f.Op == recording.Map && f.Value&executable != 0 {
		c.programs[name] = true
	}
	if c.to.HasFile(name) {
		return nil
	}
	return c.to.AddFile(name, c.programs[name], func(w io.Writer) error {
		_, err := c.from.CopyFile(w, c, name)
		return err
	})
}

// Write counts the content of a file.
func (c *copier) Write(p []byte) (int, error) { return len(p), c.count(len(p)) }

func (c *copier) count(size int) error {
	if c.unpacked += int64(size); c.unpacked > maxUnpacked {
		return errTooLarge
	}
	return nil
}
