//go:build linux && amd64

package player

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// objectFunc is a store of objects.
type objectFunc func(name string, p []byte, offset uint64) error

func (f objectFunc) ReadAt(_ context.Context, name string, p []byte, offset uint64) error {
	return f(name, p, offset)
}

func TestObjects(t *testing.T) {
	const name = "http://127.0.0.1/bucket/key?versionId=1"
	replay := func(objects ObjectReader) outcome {
		s := newScript(t)
		read := effect{Op: recording.Copy, Addr: dataAt, Size: 1, Offset: 4, Source: recording.Source{Kind: recording.Object, Name: name}}
		s.log(1, s.boot(counter, counts('1'), changes(read), counts('5'))...)
		return s.replay(Options{Objects: objects})
	}
	replay(objectFunc(func(_ string, p []byte, offset uint64) error {
		time.Sleep(100 * time.Millisecond) // the watcher looks meanwhile
		copy(p, "0123456789"[offset:])
		return nil
	})).wantExact(t, "15")

	wantError[error](t, replay(nil), name, "reprise export")
	deleted := errors.New("the version was deleted")
	if got := replay(objectFunc(func(string, []byte, uint64) error { return deleted })); !errors.Is(got.err, deleted) {
		t.Errorf("got %v", got.err)
	}
}

func TestKeptBytesCountAsMemory(t *testing.T) {
	const size = 4 * memoryLimit
	s := newScript(t)
	s.log(1, s.boot([]byte{0xeb, 0xfe}, changes(
		effect{Op: recording.Map, Addr: heapAt, Size: size, Value: readWrite},
		effect{Op: recording.Keep, Addr: heapAt, Size: size, Source: recording.Source{Kind: recording.Shared}},
	), counts('1'))...)
	wantMemoryLimit(t, s)
}

func TestKeepCannotReachAnotherSource(t *testing.T) {
	keep := effect{Op: recording.Keep, Addr: dataAt, Size: 2, Offset: stride - 1, Source: recording.Source{Kind: recording.Shared}}
	wantError[error](t, replayCode(t, counter, changes(keep)), "beyond the 1024 GiB")
}
