package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const pauseTarget = float64(5 * time.Millisecond) // for a guest of 100 MB

// A pauser is one of the programs in workloads/pauses, with the size of its heap.
type pauser struct {
	name     string
	argv     []string
	interval time.Duration // between keyframes, in which one must be stored
	target   float64
}

// keyframeWorkloads measure how long a keyframe holds up a guest that never waits.
func (b *bench) keyframeWorkloads() []workload {
	const sources = "bench/workloads/pauses/"
	var workloads []workload
	for i, guest := range []pauser{
		{"c/100MB", []string{b.program("pauses-c"), "100"}, time.Second, pauseTarget},
		{"python/100MB", []string{b.python, sources + "pauses.py", "100"}, time.Second, pauseTarget},
		{"node/100MB", []string{b.node, sources + "pauses.js", "100"}, time.Second, pauseTarget},
		{"c/1GB", []string{b.program("pauses-c"), "1000"}, 5 * time.Second, 0},
	} {
		for _, where := range []placement{b.twoCores(), b.oneCore()} {
			workloads = append(workloads, workload{
				name:   fmt.Sprintf("keyframe/%s/%s", guest.name, where.name),
				rounds: max(int(15*time.Second/guest.interval), 6),
				long:   i > 0,
				run: b.withStore(func(ctx context.Context, s *store, rounds int) ([]row, error) {
					return guest.compare(ctx, s, where, rounds)
				}),
			})
		}
	}
	return workloads
}

// compare records the guest without keyframes, as the control, and then with them.
func (g pauser) compare(ctx context.Context, s *store, where placement, rounds int) ([]row, error) {
	duration := time.Duration(rounds+1) * g.interval
	_, without, err := g.record(ctx, s, where, duration, 0)
	if err != nil {
		return nil, fmt.Errorf("control: %w", err)
	}
	before, err := s.footprint(ctx)
	if err != nil {
		return nil, err
	}
	output, with, err := g.record(ctx, s, where, duration, g.interval)
	if err != nil {
		return nil, err
	}
	after, err := s.footprint(ctx)
	if err != nil {
		return nil, err
	}
	k, err := readKeyframes(ctx, s, duration)
	if err != nil {
		return nil, err
	}
	rows := []row{
		figure{label: "keyframes", unit: formatCount}.row(float64(len(k.starts))),
		figure{"from each Keyframe event to the next event", formatNanoseconds, g.target}.spreadRow(k.pauses),
		figure{"the guest's longest stall from each keyframe to the next", formatNanoseconds, g.target}.spreadRow(longestFrom(k.starts, with)),
		figure{label: "  in the same stretches, recorded without keyframes", unit: formatNanoseconds}.spreadRow(longestFrom(k.starts, without)),
		figure{label: "stored in all", unit: formatBytes}.row(after.since(before).logs),
	}
	if err := s.checkNoGap(ctx); err != nil || !s.bench.replay {
		return rows, err
	}
	// The last keyframe may have been under way when the guest ended.
	got, err := s.replayFrom(ctx, k.ready+k.starts[(len(k.starts)-1)/2]-g.interval/2)
	if err == nil && readyLine+string(got) != string(output) {
		err = errors.New("the replay from a keyframe differs from the recorded output")
	}
	return rows, err
}

const readyLine = "ready\n"

// A stall is a long step of a pauser. It ends at a time since the ready line.
type stall struct{ end, length time.Duration }

func (g pauser) record(ctx context.Context, s *store, where placement, duration, interval time.Duration) (output []byte, stalls []stall, err error) {
	ctx, cancel := context.WithTimeout(ctx, duration+2*patience)
	defer cancel()
	argv := append(slices.Clone(g.argv), strconv.Itoa(int(duration.Seconds())))
	if output, err = s.record(ctx, where, argv, "--keyframe-spacing", "0", "--keyframe-every", interval.String()).Output(); err != nil {
		return nil, nil, err
	}
	for line := range strings.Lines(strings.TrimPrefix(string(output), readyLine)) {
		var st stall
		if _, err := fmt.Sscan(line, &st.end, &st.length); err != nil {
			return nil, nil, fmt.Errorf("unexpected line %q", line)
		}
		stalls = append(stalls, st)
	}
	return output, stalls, nil
}

// longestFrom returns the nanoseconds of the longest stall that ends between each start and the next.
func longestFrom(starts []time.Duration, stalls []stall) []float64 {
	longest := make([]float64, len(starts))
	for _, s := range stalls {
		if next, _ := slices.BinarySearch(starts, s.end); next > 0 {
			longest[next-1] = max(longest[next-1], float64(s.length))
		}
	}
	return longest
}

// keyframes is what a pauser's recording says of those that it took at work.
type keyframes struct {
	ready  time.Duration   // since the recording started
	starts []time.Duration // since ready
	pauses []float64
}

func readKeyframes(ctx context.Context, s *store, duration time.Duration) (k keyframes, err error) {
	id, err := s.newestRecording(ctx)
	if err != nil {
		return k, err
	}
	add := decoding(func(e event) error { k.add(e, duration); return nil })
	_, err = s.run(ctx, func(line []byte) error {
		if k.ready == 0 || len(k.pauses) < len(k.starts) || bytes.Contains(line, []byte("keyframe")) {
			return add(line)
		}
		return nil // decoding the rest would take longer than the run
	}, "show", "--json", id)
	if err == nil && len(k.pauses) == 0 {
		err = errors.New("the recording has no keyframe")
	}
	return k, err
}

// An event is what the benchmarks need of a line of "show --json".
type event struct {
	Time             time.Duration `json:"timeNs"`
	Kind, Call, Text string
}

func (k *keyframes) add(e event, duration time.Duration) {
	switch since := e.Time - k.ready; {
	case k.ready == 0:
		if e.Call == "write" && strings.Contains(e.Text, `"ready`) {
			k.ready = e.Time
		}
	case len(k.pauses) < len(k.starts):
		k.pauses = append(k.pauses, float64(since-k.starts[len(k.pauses)]))
	case e.Kind == "keyframe" && since < duration:
		k.starts = append(k.starts, since)
	}
}
