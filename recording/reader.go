package recording

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"unsafe"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
)

// RootLog is the log of the recorded command's own process.
const RootLog = 1

const (
	// maxBuffered keeps a small recording of many logs from filling memory.
	maxBuffered   = 1 << 30
	packCacheSize = 128 << 20
)

// A Recording is an open recording. It trusts nothing that it reads. It and its logs are for one
// goroutine at a time, except that WriteFile may run beside anything.
type Recording struct {
	Manifest Manifest

	medium   parts.Medium
	packs    map[uint64][]byte
	coming   map[uint64]func() ([]byte, error) // waits for a pack that is being prefetched
	cached   int                               // bytes of packs
	buffered int                               // by all open logs, in bytes
}

// New returns the recording that a medium holds. It is for Reprise's own stores.
func New(m Manifest, medium parts.Medium) *Recording {
	return &Recording{Manifest: m, medium: medium, packs: map[uint64][]byte{}, coming: map[uint64]func() ([]byte, error){}}
}

// Close releases the recording.
func (r *Recording) Close() error {
	for _, wait := range r.coming {
		_, _ = wait()
	}
	return r.medium.Close()
}

// WriteFile writes the content of the File source with the given name to w, and verifies it.
func (r *Recording) WriteFile(w io.Writer, name string) (size int64, err error) {
	return r.CopyFile(io.Discard, w, name)
}

// CopyFile is like WriteFile, and also writes the file as it is stored, for Writer.AddFile.
func (r *Recording) CopyFile(packed, content io.Writer, name string) (size int64, err error) {
	f, err := r.medium.OpenFile(name)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	digest := sha256.New()
	size, err = frames.NewReader(io.TeeReader(f, packed)).WriteTo(io.MultiWriter(content, digest))
	if err == nil && string(digest.Sum(nil)) != name {
		err = fmt.Errorf("%w: its content does not match its name", ErrCorrupt)
	}
	if m, ok := r.medium.(*folder); ok {
		return size, m.explain(filePath(name), err)
	}
	return size, err
}

// ReadPages fills p from the Pages source.
func (r *Recording) ReadPages(p []byte, offset uint64) error {
	number, position := offset>>parts.PackBits, int(offset%parts.MaxSize)
	pack, err := r.pack(number)
	if err != nil {
		return err
	}
	if position+len(p) > len(pack) {
		return fmt.Errorf("the recording is %w: it refers to bytes beyond the end of pack %d", ErrCorrupt, number)
	}
	copy(p, pack[position:])
	return nil
}

func (r *Recording) pack(number uint64) ([]byte, error) {
	if pack, ok := r.packs[number]; ok {
		return pack, nil
	}
	pack, err := r.readPack(number)
	if err != nil {
		return nil, err
	}
	for victim, old := range r.packs {
		if r.cached <= packCacheSize {
			break
		}
		r.cached -= len(old)
		delete(r.packs, victim)
	}
	r.packs[number] = pack
	r.cached += len(pack)
	return pack, nil
}

// Logs lists the logs in ascending order. One that began during a gap may be named by no event.
func (r *Recording) Logs() ([]uint32, error) { return r.medium.Logs() }

// Origin says where a replay has to begin in order to reach an event. It is for Reprise's own replayer.
func (r *Recording) Origin(log uint32, event uint64) (parts.Origin, error) {
	return r.medium.Origin(log, event)
}

// OpenLog opens RootLog, or the log that a Child event names.
func (r *Recording) OpenLog(id uint32) (*LogReader, error) { return r.OpenLogAt(id, 1) }

// OpenLogAt opens a log at the event with the given number.
func (r *Recording) OpenLogAt(id uint32, event uint64) (*LogReader, error) {
	stream, err := r.medium.OpenLog(id, event)
	if err != nil {
		return nil, err
	}
	return &LogReader{recording: r, stream: stream, first: event}, nil
}

// OpenKeyframe opens what a Keyframe event names: a log that builds a process's state from nothing.
// The error is ErrNoKeyframe if the recorder did not complete it.
func (r *Recording) OpenKeyframe(id uint32) (*LogReader, error) {
	stream, err := r.medium.OpenKeyframe(id)
	if err != nil {
		return nil, err
	}
	return &LogReader{recording: r, stream: stream}, nil
}

// A LogReader reads one log's events in order.
type LogReader struct {
	recording *Recording
	stream    parts.Stream
	first     uint64 // events before this one are skipped
	largest   int    // segment so far
	buffered  int
	decoder   decoder
	event     Event
	number    uint64
}

// Next returns the next event, which with all that it points to is valid until the following call.
// After the End event it returns io.EOF. If the log is still being written to a store, it returns
// io.ErrUnexpectedEOF after the last event that is there.
func (l *LogReader) Next() (*Event, error) {
	for {
		ended := l.event.Kind == End
		if err := l.fill(ended); err != nil {
			return nil, err
		}
		if err := l.decode(ended); err != nil {
			return nil, explain(l.stream.Name(), fmt.Errorf("%w: %w", ErrCorrupt, err))
		}
		if l.number++; l.number >= l.first {
			return &l.event, nil
		}
	}
}

// Number returns that of the event which Next has returned last. Events are counted from 1.
func (l *LogReader) Number() uint64 { return l.number }

func (l *LogReader) fill(ended bool) error {
	for !l.decoder.more() {
		first, events, err := l.stream.Next()
		if err == io.EOF && !ended {
			return explain(l.stream.Name(), fmt.Errorf("%w: it has no last event", ErrCorrupt))
		} else if err != nil {
			return err
		}
		if first != 0 {
			l.number = first - 1
		}
		l.decoder, l.largest = newDecoder(events), max(l.largest, len(events))
	}
	return nil
}

func (l *LogReader) decode(ended bool) error {
	if ended {
		return errors.New("it goes on after its last event")
	}
	if err := l.decoder.event(&l.event); err != nil {
		return err
	}
	// A segment is held both as it is stored and unpacked.
	if l.setBuffered(2*l.largest + cap(l.event.Effects)*int(unsafe.Sizeof(Effect{}))); l.recording.buffered > maxBuffered {
		return fmt.Errorf("the logs that are open with it take over %d MiB", maxBuffered>>20)
	}
	return nil
}

func (l *LogReader) setBuffered(size int) {
	l.recording.buffered += size - l.buffered
	l.buffered = size
}

// Close closes the log.
func (l *LogReader) Close() error {
	l.setBuffered(0)
	return l.stream.Close()
}
