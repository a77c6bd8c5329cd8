package recording

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
)

// CreateZip starts a recording as the entries of a zip archive, which OpenFS reads as a folder. Its
// logs are held in memory, compressed, until it is closed. That leaves the archive open.
func CreateZip(archive *zip.Writer, m Manifest) *Writer {
	m.Excerpt.FirstEvents = map[uint32]uint64{}
	return NewWriter(&zipSink{archive: archive, manifest: m, streams: map[string]*heldStream{}, files: map[string]bool{}})
}

type zipSink struct {
	manifest Manifest
	streams  map[string]*heldStream // by path

	mu      sync.Mutex
	archive *zip.Writer
	files   map[string]bool
}

type heldStream struct {
	bytes.Buffer
	frames *frames.Writer
}

// write leaves compression to the frames.
func (s *zipSink) write(path string, content func(io.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	header := &zip.FileHeader{Name: path, Method: zip.Store, Modified: s.manifest.Started}
	header.SetMode(0o600)
	w, err := s.archive.CreateHeader(header)
	if err != nil {
		return err
	}
	return content(w)
}

func (s *zipSink) writeBytes(path string, content []byte) error {
	return s.write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func (s *zipSink) Progress() parts.Progress { return parts.Progress{} }

func (s *zipSink) AddSegment(segment *parts.Segment, events []byte) error {
	path := numbered(logsName, segment.Log)
	if segment.Keyframe != 0 {
		path = numbered(keyframesName, segment.Keyframe)
	}
	stream := s.streams[path]
	if stream == nil {
		stream = &heldStream{}
		stream.frames, s.streams[path] = frames.NewDenseWriter(stream), stream
		if segment.First != 1 {
			s.manifest.Excerpt.FirstEvents[segment.Log] = segment.First
		}
	}
	if segment.Last {
		return stream.frames.Finish(events)
	}
	return stream.frames.Write(events)
}

func (s *zipSink) AddPack(_ uint32, number uint64, data []byte) error {
	return s.write(numbered(packsName, number), func(w io.Writer) error { return frames.NewDenseWriter(w).Finish(data) })
}

func (s *zipSink) AddFile(name string, _ bool, pack func(io.Writer) error) error {
	s.mu.Lock()
	known := s.files[name]
	s.files[name] = true
	s.mu.Unlock()
	if known {
		return nil
	}
	return s.write(filePath(name), pack)
}

func (s *zipSink) HasFile(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files[name]
}

func (s *zipSink) Commit() error { return nil }
func (s *zipSink) Drop()         {}

func (s *zipSink) Close() error {
	for _, path := range slices.Sorted(maps.Keys(s.streams)) {
		if err := s.writeBytes(path, s.streams[path].Bytes()); err != nil {
			return err
		}
	}
	text, err := encodeManifest(s.manifest)
	if err != nil {
		return err
	}
	return s.writeBytes(manifestName, text)
}
