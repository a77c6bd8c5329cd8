package recording

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"unsafe"

	"github.com/reprise-faas/reprise/internal/frames"
)

// RootLog is the log of the recorded command's own process.
const RootLog = 1

// The parts of a recording's folder.
const (
	manifestName  = "recording.json"
	logsName      = "logs"
	keyframesName = "keyframes"
	filesName     = "files"
	pagesName     = "pages"

	maxManifestSize = 16 << 20
	// maxBuffered keeps a small recording of many logs from filling memory.
	maxBuffered = 1 << 30
)

func logPath(dir, folder string, id uint32) string {
	return filepath.Join(dir, folder, strconv.FormatUint(uint64(id), 10))
}

func filePath(dir, digest string) string {
	return filepath.Join(dir, filesName, hex.EncodeToString([]byte(digest)))
}

// A Recording is an open recording. It trusts nothing that it reads. It and its logs are for one
// goroutine at a time.
type Recording struct {
	Manifest Manifest

	dir       string
	pagesFile *os.File
	pages     *frames.Seeker
	buffered  int // by all open logs, in bytes
}

// Open opens the recording in a folder.
func Open(dir string) (*Recording, error) {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no recording at %s: name a folder that `reprise record -o` wrote", dir)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the folder that `reprise record -o` wrote", dir)
	}
	path := filepath.Join(dir, manifestName)
	f, err := openRegular(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a recording, as it has no %s: name a folder that `reprise record -o` wrote",
			dir, manifestName)
	} else if err != nil {
		return nil, explain(path, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxManifestSize))
	if err != nil {
		return nil, err
	}
	manifest, err := decodeManifest(text)
	if err != nil {
		return nil, explain(path, err)
	}
	return &Recording{Manifest: manifest, dir: dir}, nil
}

// openRegular refuses pipes and devices, which could block for ever.
func openRegular(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is not a regular file", ErrCorrupt)
	}
	return os.Open(path)
}

// Close releases the recording. Logs that were opened from it stay open.
func (r *Recording) Close() error {
	if r.pagesFile == nil {
		return nil
	}
	return r.pagesFile.Close()
}

// WriteFile writes the content of the File source with the given name to w, and verifies it.
func (r *Recording) WriteFile(w io.Writer, name string) (size int64, err error) {
	path := filePath(r.dir, name)
	f, err := openRegular(path)
	if err != nil {
		return 0, explain(path, err)
	}
	defer f.Close()
	digest := sha256.New()
	size, err = frames.NewReader(f).WriteTo(io.MultiWriter(w, digest))
	if err == nil && string(digest.Sum(nil)) != name {
		err = fmt.Errorf("%w: its content does not match its name", ErrCorrupt)
	}
	return size, explain(path, err)
}

// ReadPages fills p from the Pages source.
func (r *Recording) ReadPages(p []byte, offset uint64) error {
	path := filepath.Join(r.dir, pagesName)
	if r.pages == nil {
		f, err := openRegular(path)
		if err != nil {
			return explain(path, err)
		}
		r.pagesFile, r.pages = f, frames.NewSeeker(f)
	}
	_, err := r.pages.ReadAt(p, int64(offset))
	return explain(path, err)
}

// A LogReader reads one log's events in order.
type LogReader struct {
	recording *Recording
	largest   int // frame so far
	buffered  int
	file      *os.File
	frames    *frames.Reader
	decoder   decoder
	event     Event
}

// Logs lists the logs in ascending order. One that began during a gap may be named by no event.
func (r *Recording) Logs() ([]uint32, error) {
	path := filepath.Join(r.dir, logsName)
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, explain(path, err)
	}
	var ids []uint32
	for _, entry := range entries {
		if id, err := strconv.ParseUint(entry.Name(), 10, 32); err == nil {
			ids = append(ids, uint32(id))
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// OpenLog opens RootLog, or the log that a Child event names.
func (r *Recording) OpenLog(id uint32) (*LogReader, error) {
	return r.openLog(logPath(r.dir, logsName, id))
}

// OpenKeyframe opens what a Keyframe event names: a log that builds a process's state from nothing.
func (r *Recording) OpenKeyframe(id uint32) (*LogReader, error) {
	return r.openLog(logPath(r.dir, keyframesName, id))
}

func (r *Recording) openLog(path string) (*LogReader, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, explain(path, err)
	}
	return &LogReader{recording: r, file: f, frames: frames.NewReader(f)}, nil
}

// Next returns the next event, which with all that it points to is valid until the following call.
// After the End event it returns io.EOF.
func (l *LogReader) Next() (*Event, error) {
	err := l.next()
	if err == nil {
		return &l.event, nil
	}
	return nil, explain(l.file.Name(), err)
}

func (l *LogReader) next() error {
	ended := l.event.Kind == End
	for len(l.decoder.rest) == 0 {
		payload, err := l.frames.Next()
		if err == io.EOF && !ended {
			return fmt.Errorf("%w: it has no last event", ErrCorrupt)
		} else if err != nil {
			return err
		}
		l.decoder, l.largest = decoder{rest: payload}, max(l.largest, len(payload))
	}
	if ended {
		return fmt.Errorf("%w: it goes on after its last event", ErrCorrupt)
	}
	if err := l.decoder.event(&l.event); err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	// A frame is held both as it is stored and unpacked.
	if l.setBuffered(2*l.largest + cap(l.event.Effects)*int(unsafe.Sizeof(Effect{}))); l.recording.buffered > maxBuffered {
		return fmt.Errorf("%w: the logs that are open with it take over %d MiB", ErrCorrupt, maxBuffered>>20)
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
	return l.file.Close()
}
