package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/latency"
	"github.com/reprise-faas/reprise/replay/rerun"
)

// compare measures recorded calls where they lie, and the same calls to a new version on this machine.
func (l *latencyDeriver) compare(ctx context.Context) error {
	target, err := l.where.target()
	if err != nil {
		return err
	}
	old, err := costs(ctx, target, operation.CostsQuery{LatencyQuery: l.query})
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reprise-latency-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	into := rerun.Destination{Store: store.Config{Home: scratch}, Function: "candidate"}
	again, err := l.record(ctx, target, old, into)
	if err != nil {
		return err
	}
	q := operation.CostsQuery{LatencyQuery: operation.LatencyQuery{Options: l.query.Options}}
	q.Function, q.Memory = into.Function, l.query.Memory
	problem := "it was not recorded"
	for _, call := range again {
		if problem = cmp.Or(call.Problem, problem); call.Problem == "" && call.ID != uuid.Nil {
			q.IDs = append(q.IDs, call.ID.String())
		}
	}
	var fresh map[uuid.UUID]latency.Sample
	if len(q.IDs) > 0 {
		if fresh, err = costs(ctx, operation.Target{Site: operation.Site{Store: into.Store, Grant: access.Admin()}}, q); err != nil {
			return fmt.Errorf("measuring the new version: %w", err)
		}
	}
	var pairs []latency.Pair
	for _, call := range again {
		if sample, ok := fresh[call.ID]; ok {
			pairs = append(pairs, latency.Pair{Old: old[call.Of], New: sample})
		}
	}
	return l.judge(pairs, len(old), problem)
}

func (l *latencyDeriver) judge(pairs []latency.Pair, calls int, problem string) error {
	why := fmt.Sprintf("%d of %d calls cannot be compared, one because %s; `reprise rerun` says more", calls-len(pairs), calls, printable.Text(problem))
	if len(pairs) == 0 {
		return errors.New(why)
	}
	c := latency.Compare(l.query.Function, pairs, l.query.Options, float64(l.threshold))
	if c.LeftOut = calls - len(pairs); c.LeftOut > 0 {
		remark(why)
	}
	// What was left out may be just the class that has changed.
	switch err := l.print(c, c.Text()); {
	case err != nil:
		return err
	case c.Slower:
		l.status = operation.ExitStatus(statusFound)
	case c.LeftOut > 0:
		l.status = operation.ExitStatus(statusUnanswered)
	}
	return nil
}

func costs(ctx context.Context, target operation.Target, q operation.CostsQuery) (map[uuid.UUID]latency.Sample, error) {
	samples := map[uuid.UUID]latency.Sample{}
	return samples, operation.ListCosts.Do(ctx, target, q, operation.Streams{Remark: remark}, func(s latency.Sample) error {
		samples[s.ID] = s
		return nil
	})
}

func (l *latencyDeriver) record(ctx context.Context, target operation.Target, calls map[uuid.UUID]latency.Sample, into rerun.Destination) ([]rerun.Recorded, error) {
	q := operation.RerunQuery{Memory: l.query.Memory}
	q.Place = l.query.Place
	for id := range calls {
		q.Refs = append(q.Refs, id.String())
	}
	slices.Sort(q.Refs)
	ctx, cancel := context.WithCancel(ctx)
	prepared, preparing := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		streams := operation.Streams{Stdout: preparing, Remark: remark}
		preparing.CloseWithError(operation.PrepareRerun.Do(ctx, target, q, streams, func(struct{}) error { return nil }))
	})
	defer running.Wait()
	defer prepared.Close()
	defer cancel()
	bar := newProgress("calls")
	defer bar.clear()
	l.candidate.Home, l.candidate.Remark, l.candidate.Progress = home(), remark, bar.show
	return rerun.Record(ctx, prepared, l.candidate, into)
}
