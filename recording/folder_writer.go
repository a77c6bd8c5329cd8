package recording

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
)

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
	for _, name := range subfolders {
		if err := os.Mkdir(filepath.Join(dir, name), 0o777); err != nil {
			return nil, err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, manifestName), text, 0o666); err != nil {
		return nil, err
	}
	return Reopen(dir)
}

// Reopen returns a Writer of a recording that Create has started.
func Reopen(dir string) (*Writer, error) {
	s := &folderSink{dir: dir, streams: map[string]*openStream{}}
	if err := s.survey(); err != nil {
		s.Drop()
		return nil, err
	}
	return NewWriter(s), nil
}

// Remove deletes what Create and its Writer have made, and leaves the folder empty.
func Remove(dir string) (err error) {
	for _, name := range append(subfolders[:], manifestName) {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
	}
	return err
}

// folderSink stores each part at once, so there is nothing to commit.
type folderSink struct {
	dir      string
	progress parts.Progress
	streams  map[string]*openStream // by path
}

type openStream struct {
	file   *os.File
	frames *frames.Writer
}

func (s *folderSink) survey() error {
	packs, err := numbersIn(os.DirFS(s.dir), packsName, 64)
	if err != nil {
		return err
	}
	if len(packs) > 0 {
		s.progress.NextPack = packs[len(packs)-1] + 1
	}
	logs, err := numbersIn(os.DirFS(s.dir), logsName, 32)
	s.progress.Logs = map[uint32]parts.LogProgress{}
	for _, id := range logs {
		if err == nil {
			s.progress.Logs[uint32(id)], err = s.resume(numbered(logsName, id))
		}
	}
	return err
}

// resume opens a log after its last whole frame, unless it has ended.
func (s *folderSink) resume(path string) (stored parts.LogProgress, err error) {
	f, err := os.OpenFile(filepath.Join(s.dir, path), os.O_RDWR, 0)
	if err != nil {
		return stored, err
	}
	var e Event
	stream, err := frames.Resume(f, func(payload []byte) {
		for d := newDecoder(payload); d.more() && d.event(&e) == nil; {
			stored = parts.LogProgress{Events: stored.Events + 1, Time: e.Time, Ended: e.Kind == End}
			// A child has a higher number, and is seen later unless it had stored nothing.
			if e.Kind == Child && e.Number != 0 {
				s.progress.Logs[e.Number] = parts.LogProgress{}
			}
		}
	})
	if stream == nil {
		return stored, errors.Join(err, f.Close())
	}
	s.streams[path] = &openStream{f, stream}
	return stored, nil
}

func (s *folderSink) Progress() parts.Progress { return s.progress }

func (s *folderSink) stream(path string) (*openStream, error) {
	if s.streams[path] == nil {
		f, err := os.OpenFile(filepath.Join(s.dir, path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, err
		}
		s.streams[path] = &openStream{f, frames.NewWriter(f)}
	}
	return s.streams[path], nil
}

func (s *folderSink) AddSegment(segment *parts.Segment, events []byte) error {
	if err := s.announce(segment); err != nil {
		return err
	}
	path := numbered(logsName, segment.Log)
	if segment.Keyframe != 0 {
		path = numbered(keyframesName, segment.Keyframe) + unfinished
		if segment.First == 1 {
			_ = os.Remove(filepath.Join(s.dir, path)) // if it was announced
		}
	}
	stream, err := s.stream(path)
	if err != nil {
		return err
	}
	if !segment.Last {
		return stream.frames.Write(events)
	}
	delete(s.streams, path)
	if err := errors.Join(stream.frames.Finish(events), stream.file.Close()); err != nil || segment.Keyframe == 0 {
		return err
	}
	return os.Rename(stream.file.Name(), filepath.Join(s.dir, numbered(keyframesName, segment.Keyframe)))
}

// announce leaves a trace of the keyframe that a segment names, so that one which is never
// completed is not taken for lost.
func (s *folderSink) announce(segment *parts.Segment) error {
	if segment.Opening != parts.AtKeyframe {
		return nil
	}
	path := filepath.Join(s.dir, numbered(keyframesName, segment.Names))
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path+unfinished, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	return f.Close()
}

func (s *folderSink) AddPack(_ uint32, number uint64, data []byte) error {
	return s.write(numbered(packsName, number), func(w io.Writer) error { return frames.NewWriter(w).Finish(data) })
}

func (s *folderSink) AddFile(name string, _ bool, pack func(io.Writer) error) error {
	if s.HasFile(name) {
		return nil
	}
	return s.write(filePath(name), pack)
}

func (s *folderSink) HasFile(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, filePath(name)))
	return err == nil
}

func (s *folderSink) write(path string, content func(io.Writer) error) error {
	path = filepath.Join(s.dir, path)
	f, err := os.OpenFile(path+unfinished, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	if err := errors.Join(content(f), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), path)
}

func (s *folderSink) Commit() error { return nil }

func (s *folderSink) Close() error {
	s.Drop()
	return nil
}

func (s *folderSink) Drop() {
	for _, stream := range s.streams {
		_ = stream.file.Close()
	}
	clear(s.streams)
}
