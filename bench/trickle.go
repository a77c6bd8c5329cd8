package main

import (
	"context"
	"time"
)

const (
	trickleCalls    = 120
	trickleInterval = 250 * time.Millisecond
)

// trickleWorkloads measure what a call costs to store when few share a commit.
func (b *bench) trickleWorkloads() []workload {
	server := b.echoServers()[0]
	return []workload{{
		name:  "trickle/" + server.name,
		calls: trickleCalls,
		run: b.withStore(func(ctx context.Context, s *store, _ int) ([]row, error) {
			return trickle(ctx, s, server.argv)
		}),
	}}
}

func trickle(ctx context.Context, s *store, argv []string) ([]row, error) {
	l, err := s.startLoad(ctx, echoFunction, argv, 1)
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.send(10); err != nil { // the first calls may load more code
		return nil, err
	}
	before, err := settledFootprint(ctx, s)
	if err != nil {
		return nil, err
	}
	for range trickleCalls {
		time.Sleep(trickleInterval)
		if err := l.send(1); err != nil {
			return nil, err
		}
	}
	after, err := settledFootprint(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := l.finish(); err != nil {
		return nil, err
	}
	stored := figure{label: "stored per call, with one every " + trickleInterval.String(), unit: formatBytes}
	return []row{stored.row(after.since(before).total() / trickleCalls)}, s.checkNoGap(ctx)
}
