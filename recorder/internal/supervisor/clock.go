//go:build linux && amd64

package supervisor

import (
	"time"

	"github.com/reprise-faas/reprise/internal/cpu"
)

// clock converts the stub's time-stamp ticks to time since the recording started. It measures from
// its latest reading of both, so an error in the rate counts only over the age of a record.
type clock struct {
	started      time.Time
	first, last  reading
	nanosPerTick float64
}

type reading struct {
	ticks uint64
	time  time.Duration
}

func newClock(started time.Time) *clock {
	c := &clock{started: started}
	c.first = c.read()
	c.last = c.first
	return c
}

// read tries again if it was interrupted between the two sources.
func (c *clock) read() (r reading) {
	const slow = 100_000 // ticks
	for range 3 {
		r = reading{cpu.Ticks(), time.Since(c.started)}
		if cpu.Ticks()-r.ticks < slow {
			break
		}
	}
	return r
}

// update takes a new reading, which must be later than the ticks that will be converted.
func (c *clock) update() {
	c.last = c.read()
	if c.last.ticks > c.first.ticks {
		c.nanosPerTick = float64(c.last.time-c.first.time) / float64(c.last.ticks-c.first.ticks)
	}
}

func (c *clock) now() time.Duration { return c.last.time }

func (c *clock) at(ticks uint64) time.Duration {
	return c.last.time - c.span(c.last.ticks-min(ticks, c.last.ticks))
}

func (c *clock) span(ticks uint64) time.Duration {
	return time.Duration(min(float64(ticks)*c.nanosPerTick, float64(c.last.time)))
}
