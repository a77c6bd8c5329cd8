//go:build linux && amd64

package player

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

func TestEffectsCannotReachTheExecutor(t *testing.T) {
	home := layout.Reserved
	for name, f := range map[string]effect{
		"write":          {Op: recording.Write, Addr: home + 1<<20, Data: []byte("x")},
		"copy":           {Op: recording.Copy, Addr: home + 1<<20, Size: 1, Source: recording.Source{Kind: recording.File}},
		"map":            {Op: recording.Map, Addr: home, Size: page, Value: readWrite},
		"map its end":    {Op: recording.Map, Addr: home + layout.ReservedSize - page, Size: 2 * page},
		"unmap into it":  {Op: recording.Unmap, Addr: home - page, Size: page + 1},
		"unmap all":      {Op: recording.Unmap, Size: 1 << 47},
		"unmap, wrapped": {Op: recording.Unmap, Addr: 1 << 46, Size: 1<<64 - page},
		"protect":        {Op: recording.Protect, Addr: home, Size: page, Value: readWrite},
		"remap from":     {Op: recording.Remap, Addr: home, Size: page, Offset: heapAt, Value: page},
		"remap onto":     {Op: recording.Remap, Addr: dataAt, Size: page, Offset: home, Value: page},
		"discard":        {Op: recording.Discard, Addr: home, Size: layout.ReservedSize},
		"digest":         {Op: recording.Sent, Addr: home, Size: 4, Value: uint64(crc([]byte("\x7fELF")))},
		"print":          {Op: recording.Print, Addr: home, Size: 4, Value: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			if f.Source.Kind == recording.File {
				f.Source = s.file(counter)
			}
			s.log(1, s.boot(counter, counts('1'), changes(f), counts('2'))...)
			got := s.replay(Options{})
			if wantError[*Divergence](t, got, "event 1:4", "permission denied"); got.stdout != "1" {
				t.Errorf("got %q", got.stdout)
			}
		})
	}
}

func TestImpossibleLayouts(t *testing.T) {
	for _, r := range [][2]uint64{{0, 1 << 30}, {1 << 44, 0}, {1 << 44, page}, {1 << 47, 1 << 30}, {1<<64 - 1, 1 << 30}, {1 << 44, 1<<64 - 1}} {
		start := event{Kind: recording.Start, Layout: recording.Layout{Reserved: r[0], ReservedSize: r[1]}}
		wantError[error](t, replayCode(t, counter, start), "the recording reserves")
	}
}

func TestContradictoryLogs(t *testing.T) {
	mapOf := func(source recording.Source) event {
		return changes(effect{Op: recording.Map, Addr: heapAt, Size: page, Source: source})
	}
	for want, write := range map[string]func(*script) []event{
		"runs before it starts": func(*script) []event { return []event{threadStart(thread), counts('1')} },
		"acts before it starts": func(s *script) []event { return s.boot(counter, event{Kind: recording.ThreadEnd}, counts('1')) },
		"starts twice":          func(s *script) []event { return s.boot(counter, event{Kind: recording.Child, Number: 1}) },
		"holds nothing":         func(s *script) []event { return s.boot(counter, changes(effect{Op: recording.Copy})) },
		"cannot be mapped":      func(s *script) []event { return s.boot(counter, mapOf(recording.Source{Kind: recording.Pages})) },
		"names shared memory": func(s *script) []event {
			return s.boot(counter, mapOf(recording.Source{Kind: recording.Shared, Name: strings.Repeat("x", maxSharedName+1)}))
		},
		"must start once": func(s *script) []event {
			s.keyframe(2, threadStart(thread))
			return []event{{Kind: recording.Keyframe, Number: 2}}
		},
	} {
		s := newScript(t)
		s.log(1, write(s)...)
		if err := s.replay(Options{}).err; !errors.Is(err, recording.ErrCorrupt) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTooManyThreads(t *testing.T) {
	var events []event
	for i := range uint32(executor.MaxThreads) {
		events = append(events, event{Kind: recording.ThreadStart, Thread: thread + 1 + i})
	}
	wantError[error](t, replayCode(t, counter, events...), "threads that a replay can hold")
}

func TestLongTextIsNotKept(t *testing.T) {
	long := strings.Repeat("\x00", 1<<20)
	got := replayCode(t, counter, changes(effect{Op: recording.Remark, Value: 1, Data: []byte(long)}), event{Kind: recording.Gap, Text: long})
	if size := len(strings.Join(errorOf[*IncompleteError](t, got).Missing, "")); size > 16<<10 {
		t.Errorf("the error holds %d bytes", size)
	}
}

const memoryLimit = 16 << 20

func wantMemoryLimit(t *testing.T, s *script) {
	t.Helper()
	wantError[*executor.LimitError](t, s.replay(Options{MaxMemory: memoryLimit}), "limit of 16 MiB", "--memory")
}

func TestFileThatUnpacksPastTheLimit(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, changes(effect{Op: recording.Map, Addr: heapAt, Size: page, Source: s.file(make([]byte, 2*memoryLimit))}))...)
	wantMemoryLimit(t, s)
}

// Each guest spins at the end, so that the watcher finds it however fast it was.
func TestGuestThatPassesTheMemoryLimit(t *testing.T) {
	const size = 4 * memoryLimit
	// rep stosb, or rep lodsb; then jmp to itself
	fill, scan := []byte{0xf3, 0xaa, 0xeb, 0xfe}, []byte{0xf3, 0xac, 0xeb, 0xfe}
	for name, c := range map[string]struct {
		code []byte
		kind recording.SourceKind
	}{
		"private":             {fill, recording.Zeros},
		"shared":              {fill, recording.Shared},
		"reading past a file": {scan, recording.File},
	} {
		t.Run(name, func(t *testing.T) {
			s, source := newScript(t), recording.Source{Kind: c.kind}
			if c.kind == recording.File {
				source = s.file(nil)
			}
			heap := effect{Op: recording.Map, Addr: heapAt, Size: size, Value: readWrite, Source: source}
			s.log(1, s.boot(c.code, changes(heap, set(rdi, heapAt), set(rsi, heapAt), set(rcx, size)), counts('1'))...)
			wantMemoryLimit(t, s)
		})
	}
}

func TestPagesThatUnpackPastTheLimit(t *testing.T) {
	const size = 4 * memoryLimit
	s := newScript(t)
	log := s.AppendLog(recording.RootLog)
	offset, err := log.AddData(bytes.Repeat([]byte{1}, page))
	must(t, err)
	fill := changes(effect{Op: recording.Map, Addr: heapAt, Size: size, Value: readWrite})
	for at := uint64(0); at < size/2; at += page {
		fill.Effects = append(fill.Effects, effect{
			Op: recording.Copy, Addr: heapAt + at, Size: page, Offset: offset, Source: recording.Source{Kind: recording.Pages},
		})
	}
	s.write(log, s.boot([]byte{0xeb, 0xfe}, fill, counts('1')))
	wantMemoryLimit(t, s)
}

func TestReservedAddressSpaceIsFree(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, changes(effect{Op: recording.Map, Addr: 1 << 40, Size: 1 << 40}), counts('1'))...)
	s.replay(Options{MaxMemory: memoryLimit}).wantExact(t, "1")
}

func TestGuestThatKillsTheExecutor(t *testing.T) {
	program, err := os.ReadFile("../executor/executor.elf")
	must(t, err)
	// The executor's file is mapped as it is, so this is where its system calls are made.
	site := layout.Reserved + uint64(strings.Index(string(program), "\x0f\x05\xc3"))
	got := replayCode(t, counter, changes(set(rax, unix.SYS_GETPID), set(recording.RIP, site)), counts('1'))
	wantError[error](t, got, "died in log 1", "the sandbox forbids")
}

func TestNothingIsLeftBehind(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or finalizers would close what leaks
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	replayFolder(t, golden, Options{}) // starts the runtime's poller
	open, goroutines := descriptors(), runtime.NumGoroutine()
	for _, last := range []event{
		exit, counts('9'), {Kind: recording.Gap}, {Kind: recording.Child, Number: 9}, {Kind: recording.Start}, {Kind: recording.Return, Thread: 9},
	} {
		s := newScript(t)
		s.log(1, s.boot(counter, event{Kind: recording.Child, Order: 1, Number: 2}, ordered(3, counts('1')))...)
		s.log(2, event{Kind: recording.Forked}, threadStart(thread), ordered(2, last))
		got := s.replay(Options{})
		if _, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); err != unix.ECHILD || descriptors() > open {
			t.Errorf("after %v: wait gives %v, and %d descriptors are open, from %d", got.err, err, descriptors(), open)
		}
	}
	// A goroutine that is done may take a moment to go.
	for deadline := time.Now().Add(time.Minute); runtime.NumGoroutine() > goroutines; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d goroutines are left, from %d", runtime.NumGoroutine(), goroutines)
		}
	}
}

func TestDamagedGolden(t *testing.T) {
	files, err := filepath.Glob(golden + "/*/*")
	must(t, err)
	for _, file := range files {
		name, dir := strings.TrimPrefix(file, golden), t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(golden)))
		content, err := os.ReadFile(file)
		must(t, err)
		content[len(content)/2] ^= 1
		must(t, os.WriteFile(dir+name, content, 0o600))
		var o Options
		if strings.HasPrefix(name, "/keyframes") {
			o.From = 10 * time.Millisecond
		}
		got := replayFolder(t, dir, o)
		if !errors.Is(got.err, recording.ErrCorrupt) || !strings.Contains(fmt.Sprint(got.err), name) {
			t.Errorf("%s: %v", name, got.err)
		}
	}
}
