package index

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

// ErrNoKey means that invocations cannot be read here.
var ErrNoKey = errors.New("this node has no decryption key, so it can record calls but not read them; " +
	"give the namespace's full keys with --keys or --keys-command")

// A Search is a Query, and how far it has got. So it goes on if it is run in another View.
type Search struct {
	Query
	Found int
	// Obstacle is the furthest criterion that any invocation got to. If none is found, it is the one
	// that excluded those which the earlier criteria left.
	Obstacle Criterion

	last uuid.UUID
}

// A scanner sifts one block after another.
type scanner struct {
	blockReader
	grep     grepSpace
	rows     []int32
	obstacle Criterion
	busy     sync.WaitGroup
}

func (s *scanner) sift(b *block, sieves *[criteria]sieve) {
	s.open(b)
	s.rows = slices.Grow(s.rows[:0], b.rows)[:b.rows]
	for row := range s.rows {
		s.rows[row] = int32(row)
	}
	for c, sieve := range sieves {
		if sieve != nil && len(s.rows) > 0 {
			s.rows, s.obstacle = sieve(s, s.rows), Criterion(c)
		}
	}
	if len(s.rows) > 0 {
		s.table.Invocation(int(s.rows[0])) // loads its columns here, beside other scanners
	}
}

// Search gives the invocations that match in the order of their ids, the newest first by default.
func (v *View) Search(ctx context.Context, s *Search, yield func(*recording.Invocation) bool) error {
	if v.key == nil {
		return ErrNoKey
	}
	sieves, err := v.sieves(&s.Query)
	if err != nil {
		return err
	}
	blocks, err := v.blocksFor(s)
	if err != nil {
		return err
	}
	scanners := make([]scanner, 2*min(runtime.GOMAXPROCS(0), 4))
	defer func() {
		for i := range scanners {
			scanners[i].busy.Wait()
			scanners[i].close()
		}
	}()
	for i, started := 0, 0; i < len(blocks) && ctx.Err() == nil; i++ {
		// The first block often has all that is wanted, so reading ahead begins slowly.
		for ; started < min(len(blocks), i+len(scanners), 2*i+1); started++ {
			next, b := &scanners[started%len(scanners)], blocks[started]
			next.key, next.shelf = v.key, v.db.shelf
			next.busy.Go(func() { next.sift(b, &sieves) })
		}
		current := &scanners[i%len(scanners)]
		current.busy.Wait()
		if more, err := v.deliver(s, current, yield); err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

func (v *View) blocksFor(s *Search) ([]*block, error) {
	since, until := s.period()
	blocks, err := all[block](v.db, selectBlocks+`WHERE latest >= ? AND earliest <= ? AND last_id >= ? AND first_id <= ? ORDER BY first_id`,
		since, until, idBytes(s.FirstID), idBytes(s.lastID()))
	if !s.OldestFirst {
		slices.Reverse(blocks)
	}
	return slices.DeleteFunc(blocks, func(b *block) bool { return s.passed(b.firstID) && s.passed(b.lastID) }), err
}

// passed reports whether an earlier run has dealt with an id.
func (s *Search) passed(id uuid.UUID) bool {
	order := compareIDs(id, s.last)
	return s.Found > 0 && (order == 0 || order < 0 == s.OldestFirst)
}

func (v *View) deliver(s *Search, from *scanner, yield func(*recording.Invocation) bool) (more bool, err error) {
	s.Obstacle = max(s.Obstacle, from.obstacle)
	rows := from.rows
	if !s.OldestFirst {
		slices.Reverse(rows)
	}
	for len(rows) > 0 {
		id, copies := from.table.ID(int(rows[0])), 1
		for copies < len(rows) && from.table.ID(int(rows[copies])) == id {
			copies++
		}
		if !s.passed(id) {
			call, err := v.bestCopy(&s.Query, from, rows[:copies])
			if err != nil {
				return false, err
			}
			if call != nil && (s.SlowerThan == 0 || call.Duration > s.SlowerThan) {
				if s.Found, s.last = s.Found+1, id; !yield(call) {
					return false, nil
				}
			}
		}
		rows = rows[copies:]
	}
	return true, from.err()
}

// bestCopy prefers one that replays, then one that has ended, then one that is pinned.
func (v *View) bestCopy(q *Query, from *scanner, rows []int32) (best *recording.Invocation, err error) {
	bestRank := -1
	for _, row := range rows {
		call, n := from.table.Invocation(int(row)), from.words(recordingColumn).at(int(row))
		call.Timeline = q.timeline(&from.table, int(row))
		if err := from.err(); err != nil {
			return nil, err
		}
		r, err := v.recording(n)
		if err != nil {
			return nil, err
		} else if r == nil {
			continue // it was deleted just now
		}
		ended := call.Outcome != recording.OutcomeRunning
		if err := r.settle(call); err != nil {
			return nil, err
		}
		rank := 0
		for _, merit := range [...]bool{call.Missing == "", ended, r.pinned} {
			if rank *= 2; merit {
				rank++
			}
		}
		if rank > bestRank {
			best, bestRank = call, rank
		}
	}
	return best, nil
}

func (q *Query) timeline(t *catalog.Table, row int) []recording.Moment {
	switch {
	case q.Timelines:
		return t.Timeline(row)
	case q.Grep == nil:
		return nil
	}
	return slices.DeleteFunc(t.Timeline(row), func(m recording.Moment) bool {
		isLine := m.Kind == recording.MomentStdout || m.Kind == recording.MomentStderr
		return !isLine || !slices.ContainsFunc(strings.Split(m.Text, "\n"), q.Grep.MatchString)
	})
}
