package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"
)

const (
	rerunCalls  = 1000
	rerunTarget = time.Second / 50 // for each call
)

// rerunWorkloads rerun all calls of an echo server against its unchanged code, from the command's start to its end.
func (b *bench) rerunWorkloads() (all []workload) {
	for _, server := range b.echoServers() {
		all = append(all, workload{name: "rerun/" + server.name, rounds: 3, run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
			return measureReruns(ctx, s, server.argv, rounds)
		})})
	}
	return all
}

func measureReruns(ctx context.Context, s *store, argv []string, rounds int) ([]row, error) {
	l, err := s.startLoad(ctx, echoFunction, argv, 1)
	if err != nil {
		return nil, err
	}
	defer l.close()
	if err := l.send(rerunCalls); err != nil {
		return nil, err
	} else if err := l.finish(); err != nil {
		return nil, err
	}
	var each []float64
	same := 0
	count := func(line []byte) error {
		same += strings.Count(string(line), `"verdict":"same"`)
		return nil
	}
	for range rounds {
		if err := os.RemoveAll(s.home("cache")); err != nil {
			return nil, err
		}
		took, err := s.run(ctx, count, append([]string{"rerun", "--json", "--function", echoFunction, "--"}, argv...)...)
		if each = append(each, took.wall/rerunCalls); err != nil {
			return nil, err
		}
	}
	withRate := func(ns float64) string {
		return fmt.Sprintf("%s (%.0f/s)", formatNanoseconds(ns), float64(time.Second)/ns)
	}
	return []row{
		figure{fmt.Sprintf("a call, of %d", rerunCalls), withRate, float64(rerunTarget)}.spreadRow(each),
		faultRow("calls that are not the same", rounds*rerunCalls-same),
	}, nil
}
