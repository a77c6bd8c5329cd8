//go:build linux && amd64

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

// A keyframe that a replay makes at any event must lead to the same state as no keyframe does.
func TestResumeAnywhere(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name      string
		fixture   fixture
		scenarios string
	}{
		{"threads", glibc("threads.c"), "racing short_threads cancel main_ends_first lock_held_across_calls spin_until_timer generated_spin_until_thread"},
		{"signals", glibc("signals.c"), "queued altstack restart own_sigsegv caught_stack_overflow segfault_in_thread"},
		{"processes", glibc("processes.c"), "fork fork_among_threads vfork execve_from_thread shared_futexes"},
		{"mappings", glibc("mappings.c"), "written_through_mapping private_beside_shared private_after_shared changed_by_child truncated moved"},
		{"neighbours", glibc("neighbours.c"), "shared_pages_removed system_v_memory copied_code"},
		{"python", python, "threads children wal"},
		{"node", node, "chance spin"},
		{"go", golang(), "collect"},
	} {
		for name := range strings.FieldsSeq(c.scenarios) {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				dir, _ := c.fixture.command(t, name).Record(t)
				checkResumes(t, dir)
			})
		}
	}
}

func TestServersResumeAnywhere(t *testing.T) {
	t.Parallel()
	for name, server := range echoServers(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, p, line := server.command(t).RecordServer(t)
			must(t, load(serverURL(t, line)))
			p.Signal(unix.SIGTERM)
			p.Wait()
			checkResumes(t, dir)
		})
	}
}

func checkResumes(t *testing.T, dir string) {
	// Each place is just before an event at which a thread runs, as the start of a request is.
	places, ends := map[uint32][]uint64{}, map[uint32]uint64{}
	e2etest.Events(t, dir, func(log uint32, e *recording.Event) {
		if ends[log]++; e.Kind.Arrives() || e.Kind == recording.Return {
			places[log] = append(places[log], ends[log])
		}
	})
	r, err := recording.Open(dir)
	must(t, err)
	defer r.Close()

	rounds, logs, random := min(len(places), 2), slices.Sorted(maps.Keys(places)), rand.New(rand.NewPCG(1, uint64(len(t.Name()))))
	if e2etest.Long() {
		rounds = 20
	}
	for round := range rounds {
		log := logs[round%2*random.IntN(len(logs))]
		// Most programs spend their first half in the loader.
		late := places[log][len(places[log])/2:]
		i := random.IntN(len(late))
		checkResume(t, r, log, late[i], late[i+random.IntN(len(late)-i)], ends[log])
	}
}

func checkResume(t *testing.T, r *recording.Recording, log uint32, from, to, end uint64) {
	inv := &recording.Invocation{
		ID: uuid.Must(uuid.NewV7()), Outcome: recording.OutcomeOK, Log: log, Request: recording.Span{First: from, Last: from}, LastEvent: end,
	}
	cache := &memoryCache{}
	o := replay.Options{Cache: cache, KeyframeSpacing: time.Nanosecond, Remark: func(text string) {
		if strings.Contains(text, "cached keyframe") {
			t.Error(text)
		}
	}}
	var outputs [2]bytes.Buffer
	for i := range outputs {
		o.Stdout = &outputs[i]
		if _, err := replay.Invocation(r, inv, o); err != nil {
			t.Fatalf("replay %d from event %d:%d: %v", i+1, log, from, err)
		}
		o.KeyframeSpacing = time.Hour
	}
	if outputs[0].String() != outputs[1].String() {
		t.Fatalf("from event %d:%d: %s", log, from, firstDifference(outputs[0].String(), outputs[1].String()))
	}

	want, err := stateBefore(r, log, to, replay.Options{})
	if err != nil && strings.Contains(err.Error(), "private view") {
		return // which is not captured in a forked process
	}
	must(t, err)
	got, err := stateBefore(r, log, to, o)
	must(t, err)
	if cache.hits == 0 {
		t.Errorf("no keyframe was cached before event %d:%d", log, from)
	}
	for _, state := range []map[string]string{want, got} {
		for part := range state {
			if got[part] != want[part] {
				t.Fatalf("resumed at event %d:%d, and at %d the %s is\n%q, not\n%q", log, from, to, part, got[part], want[part])
			}
		}
	}

	file, err := os.Create(filepath.Join(t.TempDir(), "call"))
	must(t, err)
	defer file.Close()
	if report, err := export.Write(file, r, inv, export.Options{Replay: o}); err != nil || report.Unverified != nil {
		t.Fatalf("exported from event %d:%d: %+v, %v", log, from, report, err)
	}
}

// stateBefore describes each page, mapping and thread of a process.
func stateBefore(r *recording.Recording, log uint32, event uint64, o replay.Options) (map[string]string, error) {
	state := map[string]string{}
	var window *recording.Effect // through which a Shared source is being filled
	return state, replay.Keyframe(r, log, event, o, func(e *recording.Event) error {
		if window = nil; len(e.Effects) > 0 && e.Effects[len(e.Effects)-1].Op == recording.Unmap {
			window = &e.Effects[0]
		}
		for _, f := range e.Effects {
			switch {
			case f.Op == recording.Write:
				name, addr := "memory", f.Addr
				if window != nil {
					name, addr = fmt.Sprintf("source %x", window.Source.Name), addr-window.Addr+window.Offset
				}
				for page := range slices.Chunk(f.Data, recording.PageSize) {
					state[fmt.Sprintf("page of %s at %#x", name, addr)] = fmt.Sprintf("%x", sha256.Sum256(page))
					addr += recording.PageSize
				}
			case f.Op == recording.SetVectors:
				area, err := cpu.XSaveArea(f.Data)
				if err != nil {
					return err
				}
				binary.LittleEndian.PutUint64(area[512:], 0) // zeros may or may not be marked as in use
				state[fmt.Sprint("vector state of thread ", e.Thread)] = fmt.Sprintf("%x", area)
			case window == nil:
				state[fmt.Sprintf("effect %d of thread %d at %#x", f.Op, e.Thread, f.Addr)] = fmt.Sprintf("%x", f)
			}
		}
		return nil
	})
}

type memoryCache struct {
	sync.Mutex
	entries map[string][]byte
	hits    int
}

func (c *memoryCache) Names() ([]string, error) {
	c.Lock()
	defer c.Unlock()
	return slices.Collect(maps.Keys(c.entries)), nil
}

func (c *memoryCache) Get(name string) (io.ReadCloser, error) {
	c.Lock()
	defer c.Unlock()
	c.hits++
	return io.NopCloser(bytes.NewReader(c.entries[name])), nil
}

// Put keeps only the latest.
func (c *memoryCache) Put(name string, data []byte) error {
	c.Lock()
	defer c.Unlock()
	c.entries = map[string][]byte{name: data}
	return nil
}
