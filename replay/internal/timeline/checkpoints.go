//go:build linux && amd64

package timeline

import (
	"math"
	"slices"
	"sort"
)

const (
	// spacing is the work between checkpoints: some tens of milliseconds.
	spacing = 32 << 20
	// copyWork is about what it costs to begin from one.
	copyWork       = 2 << 20
	maxCheckpoints = 40
	// leastRoom is the share of the limit on memory that is left to cursors and diversions. Each fork
	// counts against it in full, although they share most of their pages.
	leastRoom = 0.5
)

func (c *Cursor) work() int64 { return c.timeline.work[c.at.Event] + int64(c.at.Steps) }

// checkpointFor returns the index of the last one that is not after a position, or else of the first.
func (t *Timeline) checkpointFor(p Position) int {
	return max(sort.Search(len(t.checkpoints), func(i int) bool { return p.Before(t.checkpoints[i].at) })-1, 0)
}

// latestCheckpointIn returns the position of the last one within an event, or else the event's first.
func (t *Timeline) latestCheckpointIn(event int) Position {
	if at := t.checkpoints[t.checkpointFor(Position{event, math.MaxUint64})].at; at.Event == event {
		return at
	}
	return Position{Event: event}
}

func (t *Timeline) checkpointIfDue(c *Cursor, distance int64) error {
	if t.onlyForwards || c.work()-t.checkpoints[t.checkpointFor(c.at)].work() < distance {
		return nil
	}
	return t.addCheckpoint(c)
}

func (t *Timeline) addCheckpoint(c *Cursor) error {
	if t.checkpoints[t.checkpointFor(c.at)].at == c.at {
		return nil
	}
	if room := t.Room(); len(t.checkpoints) >= maxCheckpoints || room < leastRoom {
		if t.thinOut(c.work()); room < leastRoom/2 {
			return nil
		}
	}
	checkpoint, err := c.Copy()
	if err == nil {
		t.checkpoints = slices.Insert(t.checkpoints, t.checkpointFor(c.at)+1, checkpoint)
	}
	return err
}

// thinOut ends the checkpoint that leaves the smallest hole for its distance from the present.
func (t *Timeline) thinOut(present int64) {
	victim, least := 0, math.Inf(1)
	for i := 1; i < len(t.checkpoints); i++ {
		here, next := t.checkpoints[i].work(), max(present, t.work[len(t.Events)])
		if i+1 < len(t.checkpoints) {
			next = t.checkpoints[i+1].work()
		}
		if loss := math.Abs(float64(next-t.checkpoints[i-1].work())) / (math.Abs(float64(here-present)) + spacing); loss < least {
			victim, least = i, loss
		}
	}
	if victim != 0 {
		t.checkpoints[victim].Close()
		t.checkpoints = slices.Delete(t.checkpoints, victim, victim+1)
	}
}
