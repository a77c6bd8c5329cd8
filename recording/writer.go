package recording

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
)

// logFrameSize is the size at which a log's events are stored without being asked.
const logFrameSize = 256 << 10

// A Writer adds to a recording. AddFile may run beside any other call; nothing else may.
//
// After an error from a Writer or from one of its logs, what was not yet stored is lost. Drop all
// of them, and Reopen the recording to go on from what was.
type Writer struct {
	dir   string
	pages pagePool
}

// Create starts a recording in a folder that is empty or does not exist yet. Recordings hold
// secrets, so a folder that it makes is closed to other users.
func Create(dir string, m Manifest) (*Writer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if entries, err := os.ReadDir(dir); err != nil {
		return nil, err
	} else if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: name a new folder, or remove that one", dir)
	}
	text, err := encodeManifest(m)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{logsName, keyframesName, filesName} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o777); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, manifestName), text, 0o666); err != nil {
		return nil, err
	}
	return Reopen(dir), nil
}

// Reopen returns a Writer of a recording that Create has started.
func Reopen(dir string) *Writer {
	return &Writer{dir: dir, pages: pagePool{path: filepath.Join(dir, pagesName)}}
}

// openStream opens a stream to be continued, or creates it.
func openStream(path string, visit func(payload []byte) error) (*os.File, *frames.Writer, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, nil, err
	}
	stream, err := frames.Resume(f, visit)
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, stream, nil
}

// AddFile stores the File source with the given name, unless it is there. pack writes its content
// as a stream of frames.
func (w *Writer) AddFile(name string, pack func(io.Writer) error) error {
	path := filePath(w.dir, name)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(pack(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}

// AddPage returns the offset in the Pages source of a page with this content, which is stored
// unless it is known already.
func (w *Writer) AddPage(page *[PageSize]byte) (offset uint64, err error) { return w.pages.add(page) }

// Close completes the recording. Its logs must be closed first.
func (w *Writer) Close() error { return w.pages.close() }

// Drop releases the Writer without storing anything more.
func (w *Writer) Drop() {
	if w.pages.file != nil {
		_ = w.pages.file.Close()
	}
}

// Remove deletes a recording in which nothing ran, and leaves its folder empty.
func (w *Writer) Remove() (err error) {
	w.Drop()
	for _, name := range []string{manifestName, logsName, keyframesName, filesName, pagesName} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(w.dir, name)))
	}
	return err
}

// A LogWriter appends events to one log.
type LogWriter struct {
	file   *os.File
	frames *frames.Writer
	pages  *pagePool
	cursor cursor
	buf    []byte
	time   time.Duration // of the last event
	ended  bool
}

// AppendLog opens a log at its end, or creates it.
func (w *Writer) AppendLog(id uint32) (*LogWriter, error) {
	return w.appendTo(logPath(w.dir, logsName, id))
}

// CreateKeyframe starts the log that a Keyframe event will name.
func (w *Writer) CreateKeyframe(id uint32) (*LogWriter, error) {
	return w.appendTo(logPath(w.dir, keyframesName, id))
}

func (w *Writer) appendTo(path string) (_ *LogWriter, err error) {
	l := &LogWriter{pages: &w.pages}
	var last []byte
	l.file, l.frames, err = openStream(path, func(payload []byte) error {
		if len(payload) > 0 {
			last = append(last[:0], payload...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var e Event
	for d := (decoder{rest: last}); len(d.rest) > 0 && d.event(&e) == nil; {
		l.time, l.ended = e.Time, e.Kind == End
	}
	return l, nil
}

// Append adds an event, which must be valid and within the limits. If it is earlier than the last,
// its time is moved up. Events after an End are ignored.
func (l *LogWriter) Append(e *Event) error {
	if l.ended {
		return nil
	}
	e.Time = max(e.Time, l.time)
	l.time, l.ended = e.Time, e.Kind == End
	l.buf = l.cursor.appendEvent(l.buf, e)
	if len(l.buf) < logFrameSize {
		return nil
	}
	return l.Flush()
}

// Flush stores the events so far, after the pages that they refer to.
func (l *LogWriter) Flush() error {
	if len(l.buf) == 0 {
		return nil
	}
	return l.store(l.frames.Write)
}

// Close completes the log, whose last event must be an End.
func (l *LogWriter) Close() error {
	return errors.Join(l.store(l.frames.Finish), l.file.Close())
}

// Drop releases the log without storing anything more.
func (l *LogWriter) Drop() { _ = l.file.Close() }

// Remove deletes the log, which no event may name.
func (l *LogWriter) Remove() error {
	l.Drop()
	return os.Remove(l.file.Name())
}

func (l *LogWriter) store(write func([]byte) error) error {
	if err := l.pages.flush(); err != nil {
		return err
	}
	err := write(l.buf)
	l.buf, l.cursor = l.buf[:0], cursor{}
	return err
}
