//go:build linux && amd64

package supervisor

import (
	"crypto/sha256"
	"fmt"
	"math/bits"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

const (
	// maxEventSize is where an event is continued in the next, well within the format's limit.
	maxEventSize = 256 << 10
	// maxEffectsPerRecord is more than the pieces into which its data can be cut.
	maxEffectsPerRecord = 2 * stub.MaxRecordData / minPiece
	// maxWillPrint is the most buffers that one call can name.
	maxWillPrint = 1024
	maxVariables = 256
	maxThreads   = 1 << 16
)

var rangeOps = map[uint32]recording.Op{
	stub.RecordMap:     recording.Map,
	stub.RecordUnmap:   recording.Unmap,
	stub.RecordProtect: recording.Protect,
	stub.RecordRemap:   recording.Remap,
	stub.RecordDiscard: recording.Discard,
}

func (s *scribe) effect(kind uint32, r *stub.EffectRecord, data []byte) error {
	switch kind {
	case stub.RecordWrite:
		s.makeRoom()
		s.addInput(r.Address, data)
	case stub.RecordImageRead:
		s.makeRoom()
		s.addImageRead(r.Address, data, int64(r.Value))
	case stub.RecordSaw:
		s.addPlain(recording.Saw, r.Address, data)
	case stub.RecordSent:
		f := s.addPlain(recording.Sent, r.Address, nil)
		f.Size, f.Offset, f.Value = r.Size, r.Offset, r.Value
	default:
		return s.rareEffect(kind, r, data)
	}
	return nil
}

func (s *scribe) rareEffect(kind uint32, r *stub.EffectRecord, data []byte) error {
	f := recording.Effect{Addr: r.Address, Size: r.Size, Offset: r.Offset, Value: r.Value}
	switch kind {
	case stub.RecordPages:
		return s.addPages(r.Address, data)
	case stub.RecordRegisters:
		if r.Value>>recording.NumRegisters != 0 || len(data) != 8*bits.OnesCount64(r.Value) {
			return errDamaged
		}
		f.Op, f.Data = recording.SetRegisters, data
	case stub.RecordVectors:
		if len(data) != cpu.XSaveSize {
			return errDamaged
		}
		s.makeRoom()
		start := len(s.buffer)
		s.buffer = cpu.AppendVectors(s.buffer, (*[cpu.XSaveSize]byte)(data))
		f.Op, f.Data = recording.SetVectors, s.buffer[start:]
	case stub.RecordMapFile, stub.RecordCopyFile:
		return s.useFile(kind, f, data)
	case stub.RecordKeep:
		f.Op, f.Source = recording.Keep, sharedSource(data)
		s.history.pace.countCopy(min(r.Size, maxTransfer))
	case stub.RecordCopyKept:
		f.Op, f.Source = recording.Copy, sharedSource(data)
		s.history.pace.countCopy(min(r.Size, maxTransfer))
	case stub.RecordMapShared:
		f.Op, f.Source = recording.Map, sharedSource(data)
	case stub.RecordMapView:
		f.Op, f.Source, f.Value = recording.Map, sharedSource(data), r.Value|recording.PrivateView
	case stub.RecordRelease:
		f.Op, f.Source = recording.Release, sharedSource(data)
	case stub.RecordLearned:
		if len(data) != sha256.Size {
			return errDamaged
		}
		s.history.files.lessons.learn(place{filecache.Digest(data), uint32(r.Offset)}, r.Value == stub.SiteProbe)
		return nil
	case stub.RecordCore:
		f = recording.CoreNote(uint16(r.Value))
	case stub.RecordVariable, stub.RecordCommanded:
		return s.command(kind, r, data)
	case stub.RecordWillPrint, stub.RecordPrint, stub.RecordPrintData, stub.RecordPrintLost:
		return s.print(kind, r, data)
	default:
		if f.Op = rangeOps[kind]; f.Op == 0 {
			return errDamaged
		}
	}
	s.add(f)
	return nil
}

func (s *scribe) useFile(kind uint32, f recording.Effect, name []byte) error {
	if len(name) != sha256.Size {
		return errDamaged
	}
	digest := filecache.Digest(name)
	path, stored := s.history.files.find(digest)
	if !stored {
		owner := s.history
		if s.keyframe != nil {
			owner = s.keyframe.owner
		}
		owner.pace.wishes |= stub.KeyframeForgetFiles
		s.gap("the supervisor died before it had stored a file", s.time)
		return nil
	}
	f.Op, f.Source = recording.Copy, recording.Source{Kind: recording.File, Name: string(digest[:])}
	if kind == stub.RecordMapFile {
		f.Op, f.Data = recording.Map, path
	}
	if s.add(f); kind == stub.RecordMapFile {
		s.mapped(digest)
	}
	return nil
}

func sharedSource(name []byte) recording.Source {
	const maxName = 32
	return recording.Source{Kind: recording.Shared, Name: string(name[:min(len(name), maxName)])}
}

// makeRoom leaves an event open that can take the effects of another record.
func (s *scribe) makeRoom() {
	if s.event.Kind == 0 || s.size >= maxEventSize || len(s.event.Effects) > recording.MaxEffects-maxEffectsPerRecord {
		s.begin(recording.Changes, s.time)
	}
}

func (s *scribe) addPlain(op recording.Op, address uint64, data []byte) *recording.Effect {
	s.makeRoom()
	return s.addHere(op, address, data)
}

func (s *scribe) addHere(op recording.Op, address uint64, data []byte) *recording.Effect {
	s.size += len(data)
	s.event.Effects = append(s.event.Effects, recording.Effect{})
	f := &s.event.Effects[len(s.event.Effects)-1]
	f.Op, f.Addr, f.Data = op, address, data
	return f
}

func (s *scribe) add(f recording.Effect) { *s.addPlain(f.Op, f.Addr, f.Data) = f }

func (s *scribe) addOrdered(order uint64, f recording.Effect) {
	if s.event.Order != 0 && s.event.Order != order {
		s.end()
	}
	s.add(f)
	s.event.Order = order
}

func (s *scribe) print(kind uint32, r *stub.EffectRecord, data []byte) error {
	if r.Value == 0 || r.Value > stub.Streams {
		return errDamaged
	}
	if kind == stub.RecordWillPrint {
		if len(s.willPrint[s.thread]) == maxWillPrint || len(s.willPrint) == maxThreads {
			return errDamaged
		}
		s.willPrint[s.thread] = append(s.willPrint[s.thread], *r)
		return nil
	}
	delete(s.willPrint, s.thread)
	s.settleTextsAhead()
	f := recording.Effect{Op: recording.Print, Addr: r.Address, Size: r.Size, Value: r.Value}
	switch kind {
	case stub.RecordPrintData:
		f.Op, f.Data = recording.PrintData, data
	case stub.RecordPrintLost:
		f = recording.Effect{Op: recording.Remark, Value: 1, Data: fmt.Appendf(nil,
			"%d bytes went from a pipe to descriptor %d inside the kernel, and were not recorded", r.Size, r.Value)}
	}
	s.addOrdered(r.Offset, f)
	if kind != stub.RecordPrintLost && s.isFollowing() {
		s.history.calls.Printed(s.point(), int(r.Value), max(int(min(r.Size, maxTransfer)), len(data)), data)
	}
	return nil
}

// command passes on that a program has been started for one call.
func (s *scribe) command(kind uint32, r *stub.EffectRecord, data []byte) error {
	switch {
	case !s.isFollowing():
	case kind == stub.RecordVariable && len(s.variables) < maxVariables:
		s.variables = append(s.variables, string(data))
	case kind == stub.RecordVariable:
	case r.Value == 0 || r.Value > stub.Streams:
		return errDamaged
	default:
		s.makeRoom()
		head := s.history.calls.Commanded(s.point(), s.variables, int(r.Value))
		s.addHere(recording.PrintData, 0, head).Value = recording.StreamRequestHead
		s.variables = nil
	}
	return nil
}
