package witness

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/reprise-faas/reprise/internal/testimony"
)

// tallyLife is longer than the kernel adds to one.
const tallyLife = 100 * time.Millisecond

// An openTally is one that the kernel reports only when its thread next makes a call, which may be never.
type openTally struct {
	began   time.Duration
	fetched kernelTally // zero until it has been, to be reported at once
}

// Hear adds what has been seen since the last time. It reports whether it should be called again soon;
// otherwise Options.Wake will be. If isLast is set, it does not wait for tallies to be complete.
func (w *Witness) Hear(t *testimony.Testimony, isLast bool) (busy bool) {
	now := monotonic()
	w.isDozing.Store(true)
	// A guest could refill the ring for ever.
	for left := w.reader.AvailableBytes(); left > 0 && w.reader.ReadInto(&w.record) == nil; left -= len(w.record.RawSample) {
		if busy = true; len(w.record.RawSample) >= int(unsafe.Sizeof(kernelSighting{})) {
			w.hear(t, w.record.RawSample)
		}
		if w.record.Remaining == 0 {
			break
		}
	}
	for task, tally := range w.open {
		var thread kernelThread
		switch {
		case tally.fetched.Count > 0:
		case !isLast && now-tally.began < tallyLife:
			busy = true
		case w.threads.Lookup(task, &thread) != nil || thread.Tally.Count == 0:
			delete(w.open, task)
		default:
			tally.fetched = thread.Tally
			t.Sightings = append(t.Sightings, w.tallied(thread.Identity, thread.Tally))
		}
	}
	var scope kernelScope
	if w.scopes.Lookup(w.scope.Cgroup, &scope) == nil {
		t.Lost, w.scope.Lost = t.Lost+scope.Lost-w.scope.Lost, scope.Lost
	}
	if t.Key = w.scope.Key; busy {
		w.isDozing.Store(false)
	}
	return busy
}

func (w *Witness) hear(t *testimony.Testimony, record []byte) {
	r := (*kernelSighting)(unsafe.Pointer(&record[0]))
	if testimony.Kind(r.Kind) != testimony.Calls {
		t.Sightings = append(t.Sightings, w.sighting(r, record[unsafe.Sizeof(*r):]))
		return
	}
	if known := w.open[r.Identity.Task]; r.Tally.Count > 0 && (known == nil || known.fetched != r.Tally) {
		t.Sightings = append(t.Sightings, w.tallied(r.Identity, r.Tally))
	}
	if isLast := r.Value != 0; isLast {
		delete(w.open, r.Identity.Task)
	} else {
		w.open[r.Identity.Task] = &openTally{began: time.Duration(r.Time)}
	}
}

func (w *Witness) begin(kind testimony.Kind, id kernelIdentity, at uint64) testimony.Sighting {
	return testimony.Sighting{Kind: kind, Time: time.Duration(at) - w.epoch, Process: id.Process, Thread: id.Thread, Parent: id.Parent}
}

func (w *Witness) tallied(id kernelIdentity, tally kernelTally) testimony.Sighting {
	s := w.begin(testimony.Calls, id, tally.Began)
	s.Tally = testimony.Tally{Count: tally.Count, Sum: testimony.Code(tally.Sum), Hash: testimony.Code(tally.Hash)}
	return s
}

func (w *Witness) sighting(r *kernelSighting, text []byte) testimony.Sighting {
	s := w.begin(testimony.Kind(r.Kind), r.Identity, r.Time)
	s.Call, s.Value = r.Call, r.Value
	names := text[:min(int(r.PathSize), len(text))]
	switch address := netip.AddrFrom16(r.Address).Unmap(); s.Kind {
	case testimony.Connect, testimony.Datagram:
		s.Subject = netip.AddrPortFrom(address, r.Port).String()
	case testimony.Accept:
		if !address.IsUnspecified() {
			s.Subject = address.String()
		}
	case testimony.Exec, testimony.Load, testimony.Open:
		if s.Subject, s.Detail = joinPath(names, r.PathIsCut != 0), string(text[len(names):]); s.Detail == s.Subject {
			s.Detail = ""
		}
	}
	return s
}

// joinPath takes names from the last to the first, each ending in a zero.
func joinPath(names []byte, isCut bool) string {
	parts := strings.Split(string(bytes.TrimSuffix(names, []byte{0})), "\x00")
	if slices.Reverse(parts); isCut {
		return ".../" + strings.Join(parts, "/")
	}
	return "/" + strings.Join(parts, "/")
}
