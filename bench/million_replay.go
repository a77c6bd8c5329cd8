package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"
)

const (
	firstReplayTarget  = 5 * time.Second
	secondReplayTarget = time.Second

	sampleSize       = 20
	farthestInSample = 6
)

// A chapter is the orders that a server began to read between one keyframe and the next.
type chapter struct{ first, last int }

func (c chapter) calls() int { return c.last - c.first + 1 }

// chapters cuts the lines of "reprise show" for a recording at its keyframes.
type chapters struct {
	done []chapter
	open chapter
}

func (c *chapters) addLine(line []byte) error {
	if bytes.HasSuffix(line, []byte("--- keyframe ---")) {
		c.cut()
	} else if _, request, ok := bytes.Cut(line, []byte(`"POST `)); ok {
		if n, ok := orderNumber(string(request)); ok {
			c.open.last = max(c.open.last, n)
		}
	}
	return nil
}

func (c *chapters) cut() {
	if c.open.calls() > 0 {
		c.done = append(c.done, c.open)
	}
	c.open.first = c.open.last + 1
}

// sample picks the first call, the last, the ends of the longest chapters, and others at random.
func sample(all []chapter, calls int) []int {
	longest := slices.SortedStableFunc(slices.Values(all), func(a, b chapter) int { return cmp.Compare(b.calls(), a.calls()) })
	picked := map[int]bool{0: true, calls - 1: true}
	for _, c := range longest[:min(len(longest), farthestInSample)] {
		picked[c.last] = true
	}
	for random := rand.New(rand.NewPCG(1, 2)); len(picked) < min(sampleSize, calls); {
		picked[random.IntN(calls)] = true
	}
	return slices.Sorted(maps.Keys(picked))
}

func (m *million) findChapters(ctx context.Context) ([]chapter, error) {
	progress("looking for the keyframes")
	id, err := m.store.newestRecording(ctx)
	if err != nil {
		return nil, err
	}
	var c chapters
	if _, err := m.store.run(ctx, c.addLine, "show", id); err != nil {
		return nil, err
	}
	if c.open.last != m.load.sent()-1 {
		return nil, fmt.Errorf("the last request that show prints is number %d of %d", c.open.last+1, m.load.sent())
	}
	c.cut()
	return c.done, nil
}

func (m *million) replaySample(ctx context.Context) error {
	all, err := m.findChapters(ctx)
	if err != nil {
		return err
	}
	var lengths []float64
	for _, c := range all {
		lengths = append(lengths, float64(c.calls()))
	}
	m.report(figure{label: fmt.Sprintf("calls from one keyframe to the next, %d times", len(all)), unit: formatCount}.spreadRow(lengths))

	var first, second []cost
	for _, n := range sample(all, m.load.sent()) {
		// No first replay may profit from an earlier one.
		if err := os.RemoveAll(m.store.home("cache")); err != nil {
			return err
		}
		var costs [2]cost
		for i := range costs {
			if costs[i], err = m.store.replayCall(ctx, newOrder(n).callID, m.load.responses[n]); err != nil {
				return err
			}
		}
		progress("call %d replays in %s, then in %s", n, formatNanoseconds(costs[0].wall), formatNanoseconds(costs[1].wall))
		first, second = append(first, costs[0]), append(second, costs[1])
	}
	m.report(
		costRow(fmt.Sprintf("first replay of %d calls, each with an empty cache", len(first)), firstReplayTarget, first...),
		costRow("second replay", secondReplayTarget, second...),
	)
	return nil
}
