//go:build linux && amd64

package cache

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/stage"
	"github.com/reprise-faas/reprise/replay/internal/taint"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const (
	// A shorter value would be found all over memory by chance.
	shortestSecret, longestSecret = 4, 64 << 10
	searchedAtOnce                = 1 << 20
	// These bound the search of a mapping that is mostly never touched, and of a server's past.
	largestSearched, mostEventsSearched = 2 << 30, 1 << 20
)

// A marker finds secrets by their values: all copies that there are at the start, and any that come in.
type marker struct {
	tracker *taint.Tracker
	values  [][]byte
}

func newMarker(st *stage.Stage, s *timeline.Sweep, modules []*image.Module, tracker *taint.Tracker, secrets []secret) (*marker, error) {
	m := &marker{tracker: tracker}
	for _, each := range secrets {
		values, isVariable := valuesOf(st, s, each), false
		for _, module := range modules {
			if addr, size := module.Variable(each.name); size > 0 && each.isFrom("symbol") {
				tracker.Fix(addr, min(size, largestSearched))
				isVariable = true
			}
		}
		if len(values) == 0 && !isVariable {
			return nil, fmt.Errorf("the secret %.60q is not found: no environment variable, header, field of the request, "+
				"small file that is read, or global variable with a symbol has that name", each.name)
		}
		for _, value := range values {
			if len(value) < shortestSecret {
				return nil, fmt.Errorf("the secret %.60q has under %d bytes, so it cannot be told from other data", each.name, shortestSecret)
			}
			m.values = append(m.values, value[:min(len(value), longestSecret)])
		}
	}
	if len(m.values) > 0 {
		for addr, content := range writableMemory(s) {
			m.markWithin(addr, content)
		}
	}
	return m, nil
}

func (m *marker) markWithin(addr uint64, content []byte) {
	for _, value := range m.values {
		for at := 0; ; at += len(value) {
			found := bytes.Index(content[at:], value)
			if at += found; found < 0 {
				break
			}
			m.tracker.Mark(addr+uint64(at), uint64(len(value)))
		}
	}
}

// markInput looks at what an event has written, and at what lies before that: a value may come in parts.
func (m *marker) markInput(e *recording.Event, memory *timeline.Memory) {
	for _, f := range e.Effects {
		for _, value := range m.values {
			if size := max(f.Size, uint64(len(f.Data))); f.Op == recording.Write && !isClock(e) || f.Op == recording.Copy {
				before := min(uint64(len(value)), f.Addr%recording.PageSize)
				for addr, content := range pieces(memory, f.Addr-before, size+before) {
					m.markWithin(addr, content)
				}
			}
		}
	}
}

func isClock(e *recording.Event) bool {
	return e.Kind == recording.Call && e.Number == unix.SYS_CLOCK_GETTIME
}

// pieces overlap, so that no value is missed.
func pieces(memory *timeline.Memory, addr, size uint64) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for done := uint64(0); done < min(size, largestSearched); done += searchedAtOnce {
			if !yield(addr+done, memory.Bytes(addr+done, int(min(size-done, searchedAtOnce+longestSecret)))) {
				return
			}
		}
	}
}

func writableMemory(s *timeline.Sweep) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for _, m := range s.Guest().Mappings(0, math.MaxInt64) {
			if !m.Allows(unix.PROT_READ | unix.PROT_WRITE) {
				continue
			}
			content := make([]byte, min(m.End-m.Start, searchedAtOnce+longestSecret))
			for addr := m.Start; addr < min(m.End, m.Start+largestSearched); addr += searchedAtOnce {
				part := content[:min(m.End-addr, uint64(len(content)))]
				if s.Guest().Ready() != nil || s.Guest().Fetch(part, []executor.Range{{Addr: addr, Size: uint64(len(part))}}) != nil {
					break // and a guest that has failed says so when it is run
				} else if !yield(addr, part) {
					return
				}
			}
		}
	}
}

func valuesOf(st *stage.Stage, s *timeline.Sweep, wanted secret) (values [][]byte) {
	if st.Invocation != nil {
		unmasked := st.Target
		unmasked.Masker = nil
		for _, value := range inRequest(unmasked, wanted) {
			values = append(values, []byte(value))
		}
	}
	if len(values) == 0 && wanted.isFrom("env") {
		values = inEnvironment(s, wanted.name)
	}
	if len(values) == 0 && wanted.isFrom("file") {
		values = inFile(st, wanted.name)
	}
	return values
}

func inRequest(t Target, wanted secret) (values []string) {
	r := t.Report()
	if value := stage.Header(r, wanted.name); value != "" && wanted.isFrom("header") {
		// A scheme, as Bearer is, is no part of the secret.
		if _, credentials, ok := strings.Cut(value, " "); ok && strings.HasSuffix(strings.ToLower(wanted.name), "authorization") {
			value = credentials
		}
		values = append(values, value)
	}
	if r.Request == nil || !wanted.isFrom("field") {
		return values
	}
	_, query, _ := strings.Cut(r.Target, "?")
	for pair := range strings.SplitSeq(query+"&"+r.Request.Body.Text, "&") {
		// It is marked as it comes in, and so as it is encoded.
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); name == wanted.name {
			values = append(values, value)
		}
	}
	return append(values, inJSON([]byte(r.Request.Body.Text), wanted.name, 0)...)
}

func inJSON(text []byte, name string, depth int) (values []string) {
	const deepest = 8
	var members map[string]json.RawMessage
	if depth == deepest || json.Unmarshal(text, &members) != nil {
		return nil
	}
	for key, value := range members {
		if key == name {
			values = append(values, strings.Trim(string(value), `"`))
		}
		values = append(values, inJSON(value, name, depth+1)...)
	}
	return values
}

func inEnvironment(s *timeline.Sweep, name string) (values [][]byte) {
	for _, content := range writableMemory(s) {
		if _, rest, found := bytes.Cut(content, []byte("\x00"+name+"=")); found {
			// Mappings come in order, and the stack, with the original, is the last.
			if value, _, isWhole := bytes.Cut(rest, []byte{0}); isWhole && len(value) > 0 {
				values = [][]byte{bytes.Clone(value)}
			}
		}
	}
	return values
}

// inFile returns what was read of a file, in the stage or else since the log's start. The end of its path will do.
func inFile(st *stage.Stage, name string) [][]byte {
	reader := newFileReader(st.Recording, name)
	for i := 0; i < len(st.Events) && !reader.isDone; i++ {
		reader.follow(&st.Events[i])
	}
	if log, err := st.Recording.OpenLog(st.Scene.Log); err == nil {
		defer log.Close()
		if len(reader.content) == 0 {
			reader = newFileReader(st.Recording, name)
		}
		for e, err := log.Next(); err == nil && !reader.isDone && log.Number() < min(st.Number(0), mostEventsSearched); e, err = log.Next() {
			reader.follow(e)
		}
	}
	if len(reader.content) == 0 {
		return nil
	} else if utf8.Valid(reader.content) {
		return [][]byte{bytes.TrimSpace(reader.content)}
	}
	return [][]byte{reader.content}
}

// A fileReader picks what is read from one file out of a log.
type fileReader struct {
	recording  *recording.Recording
	name       string
	descriptor int64           // -1 until it is open
	opening    map[uint32]bool // by thread
	reading    map[uint32]bool
	content    []byte
	isDone     bool
}

func newFileReader(r *recording.Recording, name string) *fileReader {
	f := &fileReader{recording: r, name: name, descriptor: -1, opening: map[uint32]bool{}, reading: map[uint32]bool{}}
	if name == "stdin" {
		f.descriptor = 0
	}
	return f
}

func (r *fileReader) follow(e *recording.Event) {
	if e.Kind == recording.Call || e.Kind == recording.Enter {
		isOwn := len(e.Args) > 0 && int64(int32(e.Args[0])) == r.descriptor
		r.isDone = r.isDone || isOwn && e.Number == unix.SYS_CLOSE && len(r.content) > 0
		r.reading[e.Thread] = isOwn && (e.Number == unix.SYS_READ || e.Number == unix.SYS_PREAD64 || e.Number == unix.SYS_READV)
		r.opening[e.Thread] = (e.Number == unix.SYS_OPEN || e.Number == unix.SYS_OPENAT) && r.isNamedBy(e)
		if isOwn && e.Number == unix.SYS_CLOSE {
			r.descriptor = -1
		}
	}
	if e.Kind != recording.Call && e.Kind != recording.Return || e.Result < 0 {
		return
	} else if r.opening[e.Thread] {
		r.descriptor = e.Result
	}
	for i := 0; r.reading[e.Thread] && i < len(e.Effects) && len(r.content) < longestSecret; i++ {
		if f := &e.Effects[i]; f.Op == recording.Write {
			r.content = append(r.content, f.Data...)
		} else if f.Op == recording.Copy && f.Source.Kind == recording.Pages {
			if piece := make([]byte, min(f.Size, longestSecret)); r.recording.ReadPages(piece, f.Offset) == nil {
				r.content = append(r.content, piece...)
			}
		}
	}
}

func (r *fileReader) isNamedBy(e *recording.Event) bool {
	for _, f := range e.Effects {
		if path, _, _ := bytes.Cut(f.Data, []byte{0}); f.Op == recording.Saw {
			opened, name := "/"+strings.TrimPrefix(string(path), "./"), "/"+strings.TrimPrefix(strings.TrimPrefix(r.name, "./"), "/")
			return strings.HasSuffix(opened, name) || strings.HasSuffix(name, opened)
		}
	}
	return false
}
