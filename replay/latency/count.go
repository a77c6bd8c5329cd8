//go:build linux && amd64

package latency

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/distillate"
	"github.com/reprise-faas/reprise/replay/internal/stage"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// Calls that lie this near are counted in one replay. That saves seeking, and translating the same code again.
const nearEvents, nearTime, mostEventsAtOnce = 50_000, 5 * time.Second, 500_000

// count replays calls, and returns those for which that has worked.
func count(ctx context.Context, source Source, calls []*call, metric string) ([]*call, error) {
	var whole, done time.Duration
	for _, c := range calls {
		whole += c.Invocation.Duration
	}
	progress := stage.Progress(source.Remark, "counting")
	counted := func(c *call) {
		done += c.Invocation.Duration
		progress(float64(done) / float64(whole))
	}
	var failure error
	for _, batch := range batches(calls) {
		err := countBatch(ctx, batch, metric, counted)
		// A gap among them, or one that does not replay, is not to cost the others.
		for _, c := range batch {
			if c.count == 0 && len(batch) > 1 && ctx.Err() == nil {
				err = countBatch(ctx, []*call{c}, metric, counted)
			}
			if c.count == 0 {
				failure = cmp.Or(err, errors.New("it has a gap"))
			}
		}
	}
	kept := slices.DeleteFunc(slices.Clone(calls), func(c *call) bool { return c.count == 0 })
	if ctx.Err() != nil || len(kept) == 0 {
		return nil, cmp.Or(ctx.Err(), failure)
	} else if failure != nil {
		source.Remark(fmt.Sprintf("%d calls are left out, the last because: %v", len(calls)-len(kept), failure))
	}
	return kept, nil
}

func batches(calls []*call) (all [][]*call) {
	calls = slices.SortedFunc(slices.Values(calls), func(x, y *call) int {
		a, b := x.Invocation, y.Invocation
		return cmp.Or(bytes.Compare(a.Recording[:], b.Recording[:]), cmp.Compare(a.Log, b.Log), cmp.Compare(a.Request.First, b.Request.First))
	})
	for i, c := range calls {
		if i > 0 && isNear(all[len(all)-1], c) {
			all[len(all)-1] = append(all[len(all)-1], c)
		} else {
			all = append(all, []*call{c})
		}
	}
	return all
}

func isNear(batch []*call, c *call) bool {
	first, last, next := batch[0].Invocation, batch[len(batch)-1].Invocation, c.Invocation
	return next.Recording == last.Recording && next.Log == last.Log && next.Request.First > lastEvent(batch[len(batch)-1]) &&
		next.Request.First-last.Request.First < nearEvents && next.Started.Sub(last.Started)-last.Duration < nearTime &&
		lastEvent(c)-first.Request.First < mostEventsAtOnce
}

// lastEvent leaves out what a server does after it has answered, as its caller does not wait for that.
func lastEvent(c *call) uint64 {
	if inv := c.Invocation; inv.Stream == 0 && inv.Response.Last != 0 {
		return inv.Response.Last
	}
	return c.Invocation.LastEvent
}

func countBatch(ctx context.Context, batch []*call, metric string, counted func(*call)) error {
	t := batch[0].Target
	t.Log = t.Invocation.Log
	st, err := stage.OpenEvents(ctx, t, max(t.Invocation.Request.First, 1), lastEvent(batch[len(batch)-1]))
	if err != nil {
		return err
	}
	defer st.Close()
	s, err := st.Sweep()
	if err != nil {
		return err
	}
	var operations distillate.Operations
	hooks, now := translate.Hooks{}, func() uint64 { return s.Now(0) }
	if metric == Memory {
		hooks, now = operations.Hooks(), func() uint64 { return operations.Count }
	}
	for _, c := range batch {
		// What leads up to the read of a request is the server's own, however it came to stand there.
		first, end := st.Index(c.Invocation.Request.First+1), st.Index(lastEvent(c)+1)
		if c.Invocation.Stream == 0 && (c.Invocation.Request.First < st.Number(0) || st.Number(end-1) < lastEvent(c)) {
			continue
		} else if err := s.Skip(first); err != nil {
			return err
		}
		before := now()
		if err := s.Run(end, hooks, nil); err != nil {
			return err
		}
		c.count = max(now()-before, 1)
		counted(c)
	}
	return nil
}
