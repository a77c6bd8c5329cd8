package compare

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
)

// maxSlowest is how many outbound calls are named for their times.
const maxSlowest = 5

// Times says where the time of each went, as it was recorded.
type Times struct {
	A        Spent  `json:"a"`
	B        Spent  `json:"b"`
	Outbound []Wait `json:"outbound"` // those that differ most
}

// Spent is the parts of a call's duration.
type Spent struct {
	Computing time.Duration `json:"computingNs"` // in its process, perhaps for another call, or held off the CPU
	Outbound  time.Duration `json:"outboundNs"`  // idle, with an outbound call under way
	Other     time.Duration `json:"otherNs"`     // in sleeps, locks, files and children
}

// A Wait is how long each waited for all of its outbound calls of one name.
type Wait struct {
	Name string        `json:"name"`
	A    time.Duration `json:"aNs"`
	B    time.Duration `json:"bNs"`
}

// An interval counts from a call's start.
type interval struct{ from, to time.Duration }

// covered returns how much of a call lies in any of some intervals, which it sorts.
func covered(intervals []interval, duration time.Duration) (total time.Duration) {
	slices.SortFunc(intervals, func(a, b interval) int { return cmp.Compare(a.from, b.from) })
	var reached time.Duration
	for _, i := range intervals {
		if from, to := max(i.from, reached), min(i.to, duration); from < to {
			total, reached = total+to-from, to
		}
	}
	return total
}

func (s *side) spent() Spent {
	inv, busy := s.Invocation, s.running()
	computing := covered(busy, inv.Duration)
	for _, x := range s.exchanges {
		busy = append(busy, interval{x.from.Sub(inv.Started), x.to.Sub(inv.Started)})
	}
	known := covered(busy, inv.Duration)
	return Spent{computing, known - computing, inv.Duration - known}
}

// running returns when the process ran its own code, as far as its log can be read.
func (s *side) running() (all []interval) {
	inv := s.Invocation
	log, err := s.Recording.OpenLogAt(inv.Log, max(inv.Request.First, 1))
	if err != nil {
		return nil
	}
	defer log.Close()
	start := inv.Started.Sub(s.Recording.Manifest.Started)
	for resumed := time.Duration(0); log.Number() < inv.LastEvent; {
		e, err := log.Next()
		if err != nil {
			break
		}
		switch at := e.Time - start; {
		case !e.Kind.Arrives() && e.Kind != recording.Preempt:
		case len(all) > 0 && all[len(all)-1].to == resumed: // as between readings of a clock, which may be millions
			all[len(all)-1].to = at
		default:
			all = append(all, interval{resumed, at})
		}
		resumed = e.Time + e.Duration - start
	}
	return all
}

func slowest(pairs []pair, m *mask.Masker) []Wait {
	waits, index := []Wait{}, map[string]int{}
	for _, p := range pairs {
		name := p.name(m)
		if _, known := index[name]; !known {
			index[name], waits = len(waits), append(waits, Wait{Name: name})
		}
		waits[index[name]].A += p.a.took()
		waits[index[name]].B += p.b.took()
	}
	slices.SortStableFunc(waits, func(x, y Wait) int { return cmp.Compare((y.A - y.B).Abs(), (x.A - x.B).Abs()) })
	return waits[:min(len(waits), maxSlowest)]
}
