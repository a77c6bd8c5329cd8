package fleet

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

func TestDispatch(t *testing.T) {
	must(t, flag.Set("rapid.seed", "1"))
	fleet := open(t, t.TempDir(), nil)
	rapid.Check(t, func(t *rapid.T) {
		replicas, bound, room := rapid.IntRange(1, 3).Draw(t, "replicas"), rapid.IntRange(1, 3).Draw(t, "k"), rapid.IntRange(0, 4).Draw(t, "queue")
		f := deploy(t, fleet, "f", replicas, "com.reprise.concurrency", strconv.Itoa(bound), "com.reprise.queue", strconv.Itoa(room))
		var held []*Call
		var waiting []chan *Call
		defer func() {
			must(t, fleet.Delete(f.Name))
			for _, c := range held {
				c.Release()
			}
		}()
		loads := func() (counts []int) {
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, r := range f.replicas {
				counts = append(counts, len(r.calls))
			}
			return counts
		}
		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				switch least := slices.Min(loads()); {
				case least < bound:
					if held = append(held, acquire(t, f, "")); len(held[len(held)-1].replica.calls) != least+1 {
						t.Fatal("it has not joined the shortest queue")
					}
				case len(waiting) < room:
					served := make(chan *Call, 1)
					go func() { c, _ := f.Acquire(context.Background(), ""); served <- c }()
					waiting = append(waiting, served)
					eventually(t, "it waits", func() bool { _, n := f.Calls(); return n == len(waiting) })
				default:
					if _, err := f.Acquire(context.Background(), ""); openfaas.StatusOf(err) != http.StatusTooManyRequests {
						t.Fatal("a full queue gives ", err)
					}
				}
			},
			"end": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				held[i].Release()
				if held = slices.Delete(held, i, i+1); len(waiting) > 0 {
					held, waiting = append(held, <-waiting[0]), waiting[1:] // the oldest
				}
			},
			"": func(t *rapid.T) {
				if counts := loads(); slices.Max(counts) > bound || len(waiting) > 0 && slices.Min(counts) < bound {
					t.Fatalf("%v are in flight, and %d wait", counts, len(waiting))
				}
			},
		})
	})
}

func TestOldCallsYield(t *testing.T) {
	f := deploy(t, open(t, t.TempDir(), nil), "f", 1)
	long := acquire(t, f, "")
	b := long.replica.box.(*box)
	burn := func() bool { b.cpu.Add(int64(agingPeriod)); return b.yielding.Load() }
	if time.Sleep(4 * defaultQuantum); b.yielding.Load() {
		t.Error("a call that only waits yields")
	}
	eventually(t, "it yields", burn)
	young := acquire(t, f, "")
	if b.yielding.Load() {
		t.Error("a young call has to yield with an old one")
	}
	young.Release()
	eventually(t, "it yields again", burn)
	eventually(t, "a call that starves gets a turn", func() bool { return !b.yielding.Load() })
	eventually(t, "it yields after that", burn)
	if long.Release(); b.yielding.Load() {
		t.Error("an idle replica yields")
	}
}

func TestLoadAddsReplicas(t *testing.T) {
	f := deploy(t, open(t, t.TempDir(), nil), "f", 1, "com.openfaas.scale.max", "2", "com.reprise.concurrency", "1")
	first, second := acquire(t, f, ""), acquire(t, f, "")
	if first.replica == second.replica {
		t.Error("the bound is broken")
	}
	first.Release()
	second.Release()
	for _, want := range []int{2, 1} {
		f.alter(func() {
			f.load = f.load.afresh(time.Now().Add(-coolDown * time.Duration(2-want)))
			f.load.ticked, f.load.calls = time.Now().Add(-scaleInterval), f.calls
			f.autoscale()
		})
		if got := f.Status(false).Replicas; got != want {
			t.Errorf("it has %d replicas, want %d", got, want)
		}
	}
}

func TestACallIsSentOnce(t *testing.T) {
	var seen atomic.Int32
	f := deploy(t, open(t, t.TempDir(), func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			seen.Add(1)
			panic(http.ErrAbortHandler)
		}
	}), "f", 1)
	for _, path := range []string{"/", "/crash"} { // the second has a connection that was used before
		c := acquire(t, f, "")
		request, _ := http.NewRequest("GET", "http://replica"+path, nil)
		if response, err := c.RoundTrip(request); err == nil {
			_, _ = response.Body.Read(nil)
			must(t, response.Body.Close())
		} else if path == "/" || openfaas.StatusOf(err) != http.StatusBadGateway {
			t.Errorf("%s: %v", path, err)
		}
		c.Release()
	}
	if seen.Load() != 1 {
		t.Errorf("it was sent %d times", seen.Load())
	}
}

func TestAFunctionClaimsOnlyItsOwnCallsAsParents(t *testing.T) {
	fleet := open(t, t.TempDir(), nil)
	f, other := deploy(t, fleet, "f", 1), acquire(t, deploy(t, fleet, "other", 1), "theirs")
	a, b := acquire(t, f, "a"), acquire(t, f, "b")
	parentBy := func(header, value string) string {
		r := httptest.NewRequestWithContext(context.WithValue(t.Context(), callerKey{}, a.replica), "GET", "/", nil)
		r.Header.Set(header, value)
		parent, _ := Caller(r)
		return map[[16]byte]string{a.ID: "a", b.ID: "b", other.ID: "other"}[parent]
	}
	got := []string{parentBy(faas.InvocationHeader, b.ID.String()), parentBy("X-Call-Id", "a"), parentBy(faas.InvocationHeader, other.ID.String())}
	a.Release()
	if got = append(got, parentBy("X-Call-Id", "theirs")); !slices.Equal(got, []string{"b", "a", "", "b"}) {
		t.Errorf("the parents are %q", got)
	}
}

func TestRanksSpreadEvenly(t *testing.T) {
	for replicas := 1; replicas <= maxReplicas; replicas++ {
		for _, share := range []float64{0, 0.01, 0.1, 0.25, 0.5, 0.9, 1} {
			recorded := 0.0
			for slot := range replicas {
				if rank(slot) < share {
					recorded++
				}
			}
			if want := share * float64(replicas); recorded < want || recorded > want+3 || share == 0 && recorded > 0 {
				t.Errorf("a share of %v records %v of %d", share, recorded, replicas)
			}
		}
	}
}

func TestCallsThatComputeAreNotStacked(t *testing.T) {
	f := deploy(t, open(t, t.TempDir(), nil), "f", 2)
	bound := func() int {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.bound(f.replicas[0])
	}
	long := acquire(t, f, "")
	b := long.replica.box.(*box)
	eventually(t, "it has had its quantum", func() bool { b.cpu.Add(int64(time.Hour)); return b.yielding.Load() })
	if long.Release(); bound() != 1 {
		t.Errorf("the bound is %d", bound())
	}
	defer acquire(t, f, "").Release()
	eventually(t, "a call that waits has raised the bound", func() bool { return bound() == defaultConcurrency })
}
