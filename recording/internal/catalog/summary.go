package catalog

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// maxFailedRanges keeps a link small when many calls fail.
const maxFailedRanges = 8

// A Summary is what may be known about a catalog without a key.
type Summary struct {
	Calls, Failed, Running, Interruptions int // counts of entries; Calls includes Failed and Running

	From, Until     time.Time // the earliest start and the latest end of any entry
	FirstID, LastID uuid.UUID // the lowest and the highest
	Logs            []LogSummary
}

// A LogSummary says which events of a log the calls of a catalog need.
type LogSummary struct {
	Log    uint32
	Calls  Events   // covers them all
	Failed []Events // cover those that failed, and perhaps others between them
}

// Events is a range of a log's events, with both its ends.
type Events struct{ First, Last uint64 }

func (e *Events) cover(other Events) {
	e.First, e.Last = min(e.First, other.First), max(e.Last, other.Last)
}

func (s *Summary) add(v *recording.Invocation) {
	if s.Calls == 0 || bytes.Compare(v.ID[:], s.FirstID[:]) < 0 {
		s.FirstID = v.ID
	}
	if bytes.Compare(v.ID[:], s.LastID[:]) > 0 {
		s.LastID = v.ID
	}
	s.Calls++
	s.cover(v.Started, v.Started.Add(v.Duration))

	events := Events{v.Request.First, max(v.Request.First, v.LastEvent)}
	i, found := slices.BinarySearchFunc(s.Logs, v.Log, func(l LogSummary, id uint32) int { return cmp.Compare(l.Log, id) })
	if !found {
		s.Logs = slices.Insert(s.Logs, i, LogSummary{Log: v.Log, Calls: events})
	}
	log := &s.Logs[i]
	log.Calls.cover(events)
	if v.Outcome == recording.OutcomeRunning {
		s.Running++
	} else if v.Outcome.Failed() {
		s.Failed++
		if n := len(log.Failed); n == maxFailedRanges || n > 0 && events.First <= log.Failed[n-1].Last+1 {
			log.Failed[n-1].cover(events)
		} else {
			log.Failed = append(log.Failed, events)
		}
	}
}

func (s *Summary) cover(from, until time.Time) {
	first, last := nanoseconds(from), max(nanoseconds(from), nanoseconds(until))
	if s.From.IsZero() || first < s.From.UnixNano() {
		s.From = timeOf(first)
	}
	if last > nanoseconds(s.Until) {
		s.Until = timeOf(last)
	}
}

// Append appends the Summary's encoding to dst.
func (s *Summary) Append(dst []byte) []byte {
	dst = appendNumbers(append(dst, version), int64(s.Calls), int64(s.Failed), int64(s.Running), int64(s.Interruptions),
		nanoseconds(s.From), nanoseconds(s.Until)-nanoseconds(s.From))
	dst = append(append(dst, s.FirstID[:]...), s.LastID[:]...)
	for _, log := range s.Logs {
		dst = appendNumbers(dst, int64(log.Log), int64(log.Calls.First), int64(log.Calls.Last-log.Calls.First), int64(len(log.Failed)))
		for _, e := range log.Failed {
			dst = appendNumbers(dst, int64(e.First-log.Calls.First), int64(e.Last-e.First))
		}
	}
	return dst
}

// DecodeSummary is the inverse of Summary.Append.
func DecodeSummary(data []byte) (Summary, error) {
	r, err := begin(data)
	if err != nil {
		return Summary{}, err
	}
	s := Summary{Calls: int(r.number()), Failed: int(r.number()), Running: int(r.number()), Interruptions: int(r.number())}
	from := r.number()
	s.From, s.Until = timeOf(from), timeOf(from+r.number())
	copy(s.FirstID[:], r.take(idSize))
	copy(s.LastID[:], r.take(idSize))
	for r.more() {
		log := LogSummary{Log: uint32(r.number()), Calls: r.events(0)}
		for n := r.number(); n > 0 && !r.failed; n-- {
			log.Failed = append(log.Failed, r.events(log.Calls.First))
		}
		s.Logs = append(s.Logs, log)
	}
	if r.failed {
		return Summary{}, errMalformed
	}
	return s, nil
}

func (r *reader) events(base uint64) Events {
	first := base + uint64(r.number())
	return Events{first, first + uint64(r.number())}
}
