package recording

import (
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
)

// segmentSize is the size at which events are stored without being asked.
const segmentSize = 512 << 10

// A Writer adds to a recording. AddFile and HasFile may run beside any other call; nothing else may.
//
// After an error from a Writer or from one of its logs, what was not yet committed may be lost.
// Drop it, and open the recording again to go on from what was stored.
type Writer struct {
	sink     parts.Sink
	progress parts.Progress

	nextPack    uint64
	seed        uint64         // secret, so that a guest cannot prepare two pages with one hash
	pools       map[*pool]bool // that know any piece
	knownPieces int            // in all of them
	spare       []byte         // for the next pack or segment
}

// NewWriter returns a Writer that goes on from what a sink holds. It is for Reprise's own stores.
func NewWriter(sink parts.Sink) *Writer {
	progress := sink.Progress()
	return &Writer{sink: sink, progress: progress, nextPack: progress.NextPack, seed: rand.Uint64(), pools: map[*pool]bool{}}
}

func (w *Writer) takeBuffer() []byte {
	buffer := w.spare[:0]
	w.spare = nil
	return buffer
}

// AddFile stores the File source with the given name, unless it is there. pack writes its content
// as a stream of frames. A common file, such as a library, may be kept once for several recordings.
func (w *Writer) AddFile(name string, common bool, pack func(io.Writer) error) error {
	return w.sink.AddFile(name, common, pack)
}

// HasFile reports whether the File source with the given name is stored.
func (w *Writer) HasFile(name string) bool { return w.sink.HasFile(name) }

// OpenLogs lists the logs that an earlier Writer began, and did not end.
func (w *Writer) OpenLogs() []uint32 {
	ids := slices.Sorted(maps.Keys(w.progress.Logs))
	return slices.DeleteFunc(ids, func(id uint32) bool { return w.progress.Logs[id].Ended })
}

// StoredUntil returns the time of the latest event that an earlier Writer stored.
func (w *Writer) StoredUntil() (latest time.Duration) {
	for _, log := range w.progress.Logs {
		latest = max(latest, log.Time)
	}
	return latest
}

// Commit makes what the logs have flushed part of the recording.
func (w *Writer) Commit() error { return w.sink.Commit() }

// Close completes the recording. Its logs must be closed first.
func (w *Writer) Close() error { return w.sink.Close() }

// Drop releases the Writer and its logs without storing anything more.
func (w *Writer) Drop() { w.sink.Drop() }

// A LogWriter appends events to one log, or to a keyframe.
type LogWriter struct {
	pool       *pool
	generation uint32 // the pool's when a keyframe began
	ended      bool

	segment parts.Segment // describes what the encoder holds
	encoder encoder
}

// AppendLog opens a log at its end, or creates it. It may be called once for each.
func (w *Writer) AppendLog(id uint32) *LogWriter {
	stored := w.progress.Logs[id]
	return &LogWriter{
		pool: &pool{writer: w, log: id}, ended: stored.Ended,
		segment: parts.Segment{Log: id, First: stored.Events + 1, End: stored.Time},
	}
}

// CreateLogAt creates a log that lacks its beginning, and whose first event has the given number.
func (w *Writer) CreateLogAt(id uint32, first uint64) *LogWriter {
	return &LogWriter{pool: &pool{writer: w, log: id}, segment: parts.Segment{Log: id, First: first}}
}

// CreateKeyframe starts the keyframe that the log's last event names. The log may go on meanwhile.
// A keyframe that is never closed does not count.
func (l *LogWriter) CreateKeyframe(id uint32) *LogWriter {
	return &LogWriter{
		pool: l.pool, generation: l.pool.generation,
		segment: parts.Segment{Log: l.segment.Log, Keyframe: id, First: 1},
	}
}

// AddData returns the offset in the Pages source of these bytes, at most 1 MiB, which are stored
// unless they are known already. Only this log and its keyframes may refer to them, in their next event.
func (l *LogWriter) AddData(data []byte) (offset uint64, err error) { return l.pool.add(data) }

// Next returns the number that the next event will have.
func (l *LogWriter) Next() uint64 { return l.segment.First + l.segment.Count }

var openings = [len(kinds)]parts.Opening{
	Start: parts.AtStart, Forked: parts.AtFork, Keyframe: parts.AtKeyframe, Gap: parts.AtGap,
}

// Append adds an event, which must be valid and within the limits. If it is earlier than the last,
// its time is moved up. Times are kept in whole microseconds. Events after an End are ignored.
func (l *LogWriter) Append(e *Event) error {
	if l.ended {
		return nil
	}
	if openings[e.Kind] != parts.Continues || l.encoder.size() >= segmentSize {
		if err := l.Flush(); err != nil {
			return err
		}
	}
	e.Time, l.ended = max(e.Time/tick*tick, l.segment.End), e.Kind == End
	l.describe(e)
	l.encoder.event(e)
	return nil
}

func (l *LogWriter) describe(e *Event) {
	s := &l.segment
	if s.Count == 0 {
		s.Start, s.Opening = e.Time, openings[e.Kind]
	}
	switch {
	case e.Kind == Keyframe:
		s.Names = e.Number
		l.pool.generation++
	case e.Kind == Child && e.Number != 0:
		s.Children = append(s.Children, parts.Child{Log: e.Number, Event: l.Next()})
	}
	for i := range e.Effects {
		switch f := &e.Effects[i]; f.Source.Kind {
		case Pages:
			s.Packs = appendNew(s.Packs, f.Offset>>parts.PackBits)
		case File:
			s.Files = appendNew(s.Files, f.Source.Name)
		}
	}
	s.Count, s.End = s.Count+1, e.Time
}

// appendNew skips only the commonest duplicates. The others go when the segment is stored.
func appendNew[T comparable](list []T, v T) []T {
	if len(list) > 0 && list[len(list)-1] == v {
		return list
	}
	return append(list, v)
}

// Flush stores the events so far, after the pack that they refer to.
func (l *LogWriter) Flush() error {
	if l.segment.Count == 0 {
		return nil
	}
	if err := l.pool.store(); err != nil {
		return err
	}
	s := &l.segment
	slices.Sort(s.Packs)
	slices.Sort(s.Files)
	s.Packs, s.Files, s.Last = slices.Compact(s.Packs), slices.Compact(s.Files), l.ended
	w := l.pool.writer
	w.spare = l.encoder.finish(w.spare[:0])
	err := w.sink.AddSegment(s, w.spare)
	*s = parts.Segment{Log: s.Log, Keyframe: s.Keyframe, First: l.Next(), End: s.End}
	return err
}

// Close completes the log, whose last event must be an End.
func (l *LogWriter) Close() error {
	if l.segment.Keyframe == 0 {
		l.pool.forgetAll()
	} else {
		l.pool.forgetBefore(l.generation)
	}
	return l.Flush()
}
