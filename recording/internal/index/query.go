package index

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

// A Query selects invocations. A zero field selects all.
type Query struct {
	Since, Until    time.Time // of the start; both are included
	FirstID, LastID uuid.UUID // likewise
	Function        string
	Recording       uuid.UUID
	CallID          string
	Trace           string // a trace id, or a traceparent with it
	Parent          uuid.UUID
	Failed          bool
	Status          func(int) bool
	SlowerThan      time.Duration
	Path            string
	Grep            *regexp.Regexp

	OldestFirst bool
	Timelines   bool // or else a timeline has only the lines that Grep matches
}

// A Criterion is a part of a Query. They are tried in this order, which has the cheap ones first.
type Criterion int

// The criteria.
const (
	ByTime Criterion = iota
	ByID
	ByFunction
	ByRecording
	ByCallID
	ByTrace
	ByFailure
	ByStatus
	ByDuration
	ByParent
	ByPath
	ByGrep

	criteria
)

// A sieve keeps the rows of the open block that meet one criterion.
type sieve func(s *scanner, rows []int32) []int32

func keep(rows []int32, wanted func(row int) bool) []int32 {
	kept := rows[:0]
	for _, row := range rows {
		if wanted(int(row)) {
			kept = append(kept, row)
		}
	}
	return kept
}

func compareIDs(a, b uuid.UUID) int { return bytes.Compare(a[:], b[:]) }

func (q *Query) period() (since, until int64) {
	since, until = math.MinInt64, math.MaxInt64
	if !q.Since.IsZero() {
		since = q.Since.UnixNano()
	}
	if !q.Until.IsZero() {
		until = q.Until.UnixNano()
	}
	return since, until
}

func (q *Query) lastID() uuid.UUID {
	if q.LastID == uuid.Nil && q.FirstID == uuid.Nil {
		return uuid.Max
	}
	return q.LastID
}

func (q *Query) byTime(s *scanner, rows []int32) []int32 {
	since, until := q.period()
	if s.block.from >= since && s.block.until <= until {
		return rows
	}
	started := s.table.Numbers(catalog.Started)
	return keep(rows, func(row int) bool { return started[row] >= since && started[row] <= until })
}

func (q *Query) byID(s *scanner, rows []int32) []int32 {
	first, last := q.FirstID, q.lastID()
	if compareIDs(s.block.firstID, first) >= 0 && compareIDs(s.block.lastID, last) <= 0 {
		return rows
	}
	return keep(rows, func(row int) bool {
		id := s.table.ID(row)
		return compareIDs(id, first) >= 0 && compareIDs(id, last) <= 0
	})
}

// byRecordings takes their numbers, in ascending order.
func byRecordings(numbers []uint32) sieve {
	return func(s *scanner, rows []int32) []int32 {
		recordings := s.words(recordingColumn)
		return keep(rows, func(row int) bool {
			_, found := slices.BinarySearch(numbers, recordings.at(row))
			return found
		})
	}
}

// byHash reads a column of texts only in the rare block where a hash matches.
func byHash(hashes, texts catalog.Column, key func([]byte) []byte, text string) sieve {
	want := key([]byte(text))
	sum := hash(want)
	return func(s *scanner, rows []int32) []int32 {
		sums := s.words(hashes)
		return keep(rows, func(row int) bool {
			return sums.at(row) == sum && bytes.Equal(key(s.table.Texts(texts).At(row)), want)
		})
	}
}

func byFailure(s *scanner, rows []int32) []int32 {
	outcomes := s.table.Numbers(catalog.Outcome)
	return keepNumbers(rows, outcomes, func(code int64) bool { return catalog.OutcomeOf(code).Failed() })
}

func (q *Query) byStatus(s *scanner, rows []int32) []int32 {
	return keepNumbers(rows, s.table.Numbers(catalog.Status), func(status int64) bool { return q.Status(int(status)) })
}

// keepNumbers asks once for each run of the same number.
func keepNumbers(rows []int32, numbers []int64, wanted func(int64) bool) []int32 {
	last, verdict := int64(0), wanted(0)
	return keep(rows, func(row int) bool {
		if numbers[row] != last {
			last, verdict = numbers[row], wanted(numbers[row])
		}
		return verdict
	})
}

// byDuration keeps the calls that are listed as running, whose duration is settled later.
func (q *Query) byDuration(s *scanner, rows []int32) []int32 {
	durations, outcomes := s.table.Numbers(catalog.Duration), s.table.Numbers(catalog.Outcome)
	return keep(rows, func(row int) bool {
		return durations[row] > int64(q.SlowerThan) || catalog.OutcomeOf(outcomes[row]) == recording.OutcomeRunning
	})
}

func byPath(pattern pathPattern) sieve {
	return func(s *scanner, rows []int32) []int32 {
		targets := s.table.Texts(catalog.Target)
		return keep(rows, func(row int) bool { return pattern.match(targets.At(row)) })
	}
}

func byGrep(g *grep) sieve {
	return func(s *scanner, rows []int32) []int32 { return g.narrow(rows, s.table.Texts(catalog.Lines), &s.grep) }
}

// sieves has nil for a criterion that the query does not use.
func (v *View) sieves(q *Query) (all [criteria]sieve, err error) {
	all[ByTime], all[ByID] = q.byTime, q.byID
	if q.Function != "" {
		numbers, err := column[uint32](v.db, `SELECT n FROM recordings WHERE function = ? ORDER BY n`, q.Function)
		if err != nil {
			return all, err
		}
		all[ByFunction] = byRecordings(numbers)
	}
	if q.Recording != uuid.Nil {
		numbers, err := column[uint32](v.db, `SELECT n FROM recordings WHERE id = ?`, q.Recording[:])
		if err != nil {
			return all, err
		}
		all[ByRecording] = byRecordings(numbers)
	}
	if q.CallID != "" {
		all[ByCallID] = byHash(callHashColumn, catalog.CallID, func(id []byte) []byte { return id }, q.CallID)
	}
	if q.Trace != "" {
		all[ByTrace] = byHash(traceHashColumn, catalog.Traceparent, traceID, q.Trace)
	}
	if q.Failed {
		all[ByFailure] = byFailure
	}
	if q.Status != nil {
		all[ByStatus] = q.byStatus
	}
	if q.SlowerThan > 0 {
		all[ByDuration] = q.byDuration
	}
	if q.Parent != uuid.Nil {
		all[ByParent] = func(s *scanner, rows []int32) []int32 {
			return keep(rows, func(row int) bool { return s.table.HasParent(row, q.Parent) })
		}
	}
	if q.Path != "" {
		all[ByPath] = byPath(newPathPattern(q.Path))
	}
	if q.Grep != nil {
		all[ByGrep] = byGrep(newGrep(q.Grep))
	}
	return all, nil
}
