package store

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/index"
)

// A Filter selects invocations. A zero field selects all.
type Filter struct {
	Ref       string // an id, an X-Call-Id, or else the start of an id
	Function  string
	Recording uuid.UUID
	CallID    string
	Trace     string    // a trace id, or a traceparent with it
	Parent    uuid.UUID // the invocation that made them

	Failed     bool
	Statuses   []int
	SlowerThan time.Duration
	// Path is the start of the target, or with a * a pattern for the whole path. It sees the query
	// only if it has a ? itself.
	Path string
	Grep *regexp.Regexp // for the lines on stdout and stderr
	// Timelines selects nothing, but has each call come with all of its own.
	Timelines bool

	Since, Until time.Time // of the start; both are included
	Around       time.Time // Limit keeps the calls nearest to this, and not the newest
	Limit        int

	// Explain has an empty result end with an ErrNotFound that says why, and has gaps in the period
	// of any other remarked on.
	Explain bool
}

func (f *Filter) query() index.Query {
	q := index.Query{
		Since: f.Since, Until: f.Until, Function: f.Function, Recording: f.Recording, CallID: f.CallID, Parent: f.Parent,
		Trace: strings.ToLower(f.Trace), Failed: f.Failed, SlowerThan: f.SlowerThan, Path: f.Path, Grep: f.Grep,
		Timelines: f.Timelines,
	}
	if statuses := f.Statuses; len(statuses) > 0 {
		q.Status = func(status int) bool { return slices.Contains(statuses, status) }
	}
	return q
}

func (s *Store) newIndex() *index.Index {
	return index.New(index.Options{
		Dir: filepath.Join(s.config.local("index"), s.config.Namespace), Chains: s.chains, Forget: s.purgeCache,
		Silence: 2*heartbeat + time.Minute, Stall: s.stallOf,
		Writing: func(id uuid.UUID) (alive, known bool) {
			writer := s.writerOf(id)
			return writer == writerAlive, writer != writerElsewhere
		},
	})
}

// Sync brings this machine's index up to date, and purges from it what was erased or has expired. It
// needs no decryption key. After an error it has still done all that it could. Whatever reads the
// store does this first, so calling it only spreads the work.
func (s *Store) Sync(ctx context.Context) error { return s.index.Sync(ctx) }

// look runs f on the index, perhaps more than once.
func (s *Store) look(ctx context.Context, f func(*index.View) error) error {
	err := s.index.Look(ctx, func(v *index.View) error {
		for _, caveat := range v.Caveats {
			if _, said := s.caveats.LoadOrStore(caveat.Error(), true); !said {
				s.remark(caveat.Error())
			}
		}
		return f(v)
	})
	if errors.Is(err, index.ErrNoKey) {
		return miss(err.Error())
	}
	return err
}

func (s *Store) remark(text string) {
	if s.config.Remark != nil {
		s.config.Remark(text)
	}
}

// List gives the invocations that a filter selects, the newest first, in bounded memory. They have no
// timeline, except for the lines that Grep matches. One that is in several recordings is given once.
func (s *Store) List(ctx context.Context, f Filter) iter.Seq2[*recording.Invocation, error] {
	return func(yield func(*recording.Invocation, error) bool) {
		l := listing{filter: f, yield: yield}
		err := s.look(ctx, func(v *index.View) error {
			if err := l.run(ctx, v); err != nil || l.stopped || !f.Explain {
				return err
			}
			if l.given == 0 {
				return explain(v, &f, l.search)
			}
			return s.remarkOnPeriod(v, &l)
		})
		if err != nil && !l.stopped {
			yield(nil, err)
		}
	}
}

// A listing is the state of List, which goes on where it was if the index has to be repaired.
type listing struct {
	filter Filter
	yield  func(*recording.Invocation, error) bool

	search         *index.Search
	given          int
	newest, oldest time.Time
	stopped        bool // by yield
}

func (l *listing) run(ctx context.Context, v *index.View) error {
	f := &l.filter
	if l.search == nil {
		q := f.query()
		if err := narrowToRef(ctx, v, &q, f.Ref); err != nil {
			return err
		}
		l.search = &index.Search{Query: q}
	}
	switch {
	case f.Limit > 0 && l.given >= f.Limit:
		return nil
	case f.Limit <= 0 || f.Around.IsZero():
		return v.Search(ctx, l.search, l.give)
	}
	calls, err := l.nearest(ctx, v)
	for i := l.given; err == nil && i < len(calls); i++ {
		if !l.give(calls[i]) {
			break
		}
	}
	return err
}

func (l *listing) give(call *recording.Invocation) (more bool) {
	if l.given++; l.given == 1 {
		l.newest = call.Started
	}
	l.oldest = call.Started
	l.stopped = !l.yield(call, nil)
	return !l.stopped && l.given != l.filter.Limit
}

// nearest searches in both directions.
func (l *listing) nearest(ctx context.Context, v *index.View) ([]*recording.Invocation, error) {
	f := &l.filter
	before, after := index.Search{Query: l.search.Query}, index.Search{Query: l.search.Query}
	if f.Until.IsZero() || f.Around.Before(f.Until) {
		before.Until = f.Around
	}
	if after.OldestFirst = true; !f.Since.After(f.Around) {
		after.Since = f.Around.Add(1)
	}
	earlier, err := collect(ctx, v, &before, f.Limit)
	if err != nil {
		return nil, err
	}
	later, err := collect(ctx, v, &after, f.Limit)
	l.search.Obstacle = max(before.Obstacle, after.Obstacle)

	calls := append(earlier, later...)
	slices.SortStableFunc(calls, func(a, b *recording.Invocation) int {
		return cmp.Compare(a.Started.Sub(f.Around).Abs(), b.Started.Sub(f.Around).Abs())
	})
	calls = calls[:min(len(calls), f.Limit)]
	slices.SortFunc(calls, func(a, b *recording.Invocation) int { return slices.Compare(b.ID[:], a.ID[:]) })
	return calls, err
}

func collect(ctx context.Context, v *index.View, search *index.Search, limit int) (calls []*recording.Invocation, err error) {
	err = v.Search(ctx, search, func(call *recording.Invocation) bool {
		calls = append(calls, call)
		return len(calls) < limit
	})
	return calls, err
}

// Interruptions lists the gaps that overlap a filter's period, the newest first. The death of a
// recorder is one, with Log 0. Of the filter it also heeds Function, Recording and Limit.
func (s *Store) Interruptions(ctx context.Context, f Filter) (list []recording.Interruption, err error) {
	err = s.look(ctx, func(v *index.View) error {
		if list, err = v.Interruptions(new(f.query())); err == nil && len(list) == 0 && f.Explain {
			return cmp.Or[error](explainScope(v, &f), miss("no gap is listed"+period(&f)))
		}
		return err
	})
	return limited(list, f.Limit), err
}

func limited[T any](list []T, limit int) []T {
	if limit > 0 && limit < len(list) {
		return list[:limit]
	}
	return list
}
