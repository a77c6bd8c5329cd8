package recording

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
)

// The parts of a recording's folder.
const (
	manifestName  = "recording.json"
	logsName      = "logs"
	keyframesName = "keyframes"
	filesName     = "files"
	packsName     = "packs"
	unfinished    = ".part"

	maxManifestSize = 16 << 20
)

var subfolders = [...]string{logsName, keyframesName, filesName, packsName}

func numbered[T uint32 | uint64](folder string, number T) string {
	return folder + "/" + strconv.FormatUint(uint64(number), 10)
}

func filePath(digest string) string { return filesName + "/" + hex.EncodeToString([]byte(digest)) }

func numbersIn(fsys fs.FS, folder string, bits int) (numbers []uint64, err error) {
	entries, err := fs.ReadDir(fsys, folder)
	for _, entry := range entries {
		if n, err := strconv.ParseUint(entry.Name(), 10, bits); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Open opens the recording in a folder.
func Open(dir string) (*Recording, error) {
	if info, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no recording at %s: name a folder that `reprise record -o` wrote", dir)
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the folder that `reprise record -o` wrote", dir)
	}
	return OpenFS(os.DirFS(dir), dir)
}

// OpenFS opens the recording at the root of a file system, which messages call name.
func OpenFS(fsys fs.FS, name string) (*Recording, error) {
	m := &folder{fsys: fsys, name: name}
	f, err := m.openRegular(manifestName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a recording, as it has no %s: name a folder that `reprise record -o` wrote",
			name, manifestName)
	} else if err != nil {
		return nil, m.explain(manifestName, err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxManifestSize))
	if err != nil {
		return nil, err
	}
	manifest, err := decodeManifest(text)
	if err != nil {
		return nil, m.explain(manifestName, err)
	}
	m.firstEvents = manifest.Excerpt.FirstEvents
	return New(manifest, m), nil
}

// folder is the medium of a plain recording.
type folder struct {
	fsys        fs.FS
	name        string
	firstEvents map[uint32]uint64
}

func (m *folder) explain(path string, err error) error {
	return explain(filepath.Join(m.name, path), err)
}

// openRegular refuses pipes and devices, which could block for ever.
func (m *folder) openRegular(path string) (fs.File, error) {
	if info, err := fs.Stat(m.fsys, path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is not a regular file", ErrCorrupt)
	}
	return m.fsys.Open(path)
}

func (m *folder) Logs() (ids []uint32, err error) {
	numbers, err := numbersIn(m.fsys, logsName, 32)
	for _, n := range numbers {
		ids = append(ids, uint32(n))
	}
	return ids, m.explain(logsName, err)
}

func (m *folder) OpenLog(id uint32, _ uint64) (parts.Stream, error) {
	return m.openStream(numbered(logsName, id), m.firstEvents[id])
}

func (m *folder) OpenKeyframe(id uint32) (parts.Stream, error) {
	if m.isAbandoned(id) {
		return nil, parts.ErrNoKeyframe
	}
	return m.openStream(numbered(keyframesName, id), 1)
}

func (m *folder) isAbandoned(keyframe uint32) bool {
	_, err := fs.Stat(m.fsys, numbered(keyframesName, keyframe)+unfinished)
	return err == nil
}

func (m *folder) Origin(id uint32, event uint64) (origin parts.Origin, err error) {
	err = m.scan(id, func(number uint64, e *Event) bool {
		if opening := openings[e.Kind]; opening == parts.AtKeyframe && !m.isAbandoned(e.Number) {
			origin = parts.Origin{Event: number, Opening: opening, Keyframe: e.Number}
		} else if opening != parts.Continues && opening != parts.AtKeyframe {
			origin = parts.Origin{Event: number, Opening: opening}
		}
		return number < event
	})
	if err == nil && origin.Opening == parts.AtFork {
		origin.Parent, origin.ParentEvent, err = m.parentOf(id)
	}
	if err == nil && (origin.Opening == parts.AtGap || origin.Opening == parts.Continues ||
		origin.Opening == parts.AtFork && origin.Parent == 0) {
		err = fmt.Errorf("event %d:%d cannot be replayed, since no keyframe lies between it and a gap", id, event)
	}
	return origin, err
}

func (m *folder) parentOf(child uint32) (parent uint32, event uint64, err error) {
	logs, err := m.Logs()
	for _, id := range logs {
		if err != nil || parent != 0 || id >= child {
			break
		}
		err = m.scan(id, func(number uint64, e *Event) bool {
			if e.Kind == Child && e.Number == child {
				parent, event = id, number
			}
			return parent == 0
		})
	}
	return parent, event, err
}

func (m *folder) scan(id uint32, visit func(number uint64, e *Event) (more bool)) error {
	log, err := New(Manifest{}, m).OpenLog(id)
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		e, err := log.Next()
		if err == io.EOF || err == nil && !visit(log.Number(), e) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (m *folder) ReadPack(number uint64) ([]byte, error) {
	path := numbered(packsName, number)
	f, err := m.openRegular(path)
	if err != nil {
		return nil, m.explain(path, err)
	}
	defer f.Close()
	stream := frames.NewReader(f)
	data, err := stream.Next()
	if data = bytes.Clone(data); err == nil {
		if _, err = stream.Next(); err == io.EOF {
			return data, nil
		} else if err == nil {
			err = fmt.Errorf("%w: it has more than one frame", ErrCorrupt)
		}
	}
	return nil, m.explain(path, err)
}

func (m *folder) OpenFile(name string) (io.ReadCloser, error) {
	f, err := m.openRegular(filePath(name))
	return f, m.explain(filePath(name), err)
}

func (m *folder) Close() error { return nil }

type folderStream struct {
	fs.File
	name   string
	frames *frames.Reader
	first  uint64 // the number of the next event, or 0 once any has been read
}

func (m *folder) openStream(path string, first uint64) (parts.Stream, error) {
	f, err := m.openRegular(path)
	if err != nil {
		return nil, m.explain(path, err)
	}
	return &folderStream{f, filepath.Join(m.name, path), frames.NewReader(f), first}, nil
}

func (s *folderStream) Name() string { return s.name }

func (s *folderStream) Next() (uint64, []byte, error) {
	events, err := s.frames.Next()
	first := s.first
	s.first = 0
	return first, events, explain(s.name, err)
}
