//go:build linux && amd64

package timeline

import (
	"cmp"
	"errors"
	"sort"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// ErrInterrupted ends a move or a search that the user no longer wants. Cursors stay usable.
var ErrInterrupted = errors.New("interrupted")

// A Position is the moment before an instruction. The last of an event is the one that arrives there.
type Position struct {
	Event int // an index in the scene's events, at which a thread runs; or their number, for the end
	Steps uint64
}

// Compare orders positions in time.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Event, q.Event), cmp.Compare(p.Steps, q.Steps))
}

// Before reports whether p is earlier than q.
func (p Position) Before(q Position) bool { return p.Compare(q) < 0 }

// Next returns where to go in order to pass one instruction. At an arrival, a cursor ends up beyond it.
func (p Position) Next() Position { return Position{p.Event, p.Steps + 1} }

// Work is counted in instructions. These turn an event into as many as take about as long to translate.
const (
	workPerNanosecond = 4
	workPerEvent      = 30_000
)

// A Timeline is a scene with positions. It and its cursors are for one goroutine.
type Timeline struct {
	*player.Scene
	Translator *translate.Translator
	// Interrupted is asked now and then whether to give up. It is to say so once for each time that it is wanted.
	Interrupted func() bool

	remark       func(text string)
	work         []int64        // an estimate of what comes before each event
	lengths      map[int]uint64 // in steps, of the events that have been run to their end
	changes      []change
	codeEvent    int // the one whose mappings the translator's blocks are right for
	checkpoints  []*Cursor
	onlyForwards bool // so none is added
}

// A change is a range in which an event may alter what code there is.
type change struct {
	event      int
	addr, size uint64
}

// New returns the timeline of a scene. remark gets what a user should know about its exactness.
func New(s *player.Scene, remark func(text string)) (*Timeline, error) {
	t := &Timeline{
		Scene: s, Translator: translate.New(s), Interrupted: func() bool { return false },
		remark: remark, work: make([]int64, len(s.Events)+1), lengths: map[int]uint64{},
	}
	for i := range s.Events {
		t.work[i+1] = t.work[i] + workPerEvent + workPerNanosecond*int64(t.Took(i))
		t.noteChanges(i)
	}
	guest, err := s.Opening.Copy()
	if err != nil {
		return nil, err
	}
	first := &Cursor{timeline: t, guest: guest}
	t.checkpoints = []*Cursor{first}
	return t, first.settle()
}

// Took returns how long an event's thread ran before it, when it was recorded.
func (t *Timeline) Took(i int) time.Duration {
	if i == 0 || !player.Runs(&t.Events[i]) {
		return 0
	}
	before := &t.Events[i-1]
	return min(max(t.Events[i].Time-before.Time-before.Duration, 0), 24*time.Hour)
}

func (t *Timeline) noteChanges(i int) {
	for _, f := range t.Events[i].Effects {
		switch f.Op {
		case recording.Map, recording.Unmap, recording.Protect, recording.Discard:
			t.changes = append(t.changes, change{i, f.Addr, f.Size})
		case recording.Remap:
			t.changes = append(t.changes, change{i, f.Addr, f.Size}, change{i, f.Offset, f.Value})
		}
	}
}

// prepareCode drops the translations that are not right for the stretch before an event.
func (t *Timeline) prepareCode(event int) {
	from, to := min(event, t.codeEvent), max(event, t.codeEvent)
	for i := sort.Search(len(t.changes), func(i int) bool { return t.changes[i].event >= from }); i < len(t.changes) && t.changes[i].event < to; i++ {
		t.Translator.Invalidate(t.changes[i].addr, t.changes[i].size)
	}
	t.codeEvent = event
}

// Start is the first position.
func (t *Timeline) Start() Position { return t.checkpoints[0].at }

// End is the position after the last event.
func (t *Timeline) End() Position { return Position{Event: len(t.Events)} }

// After returns the first position at which an event has been played.
func (t *Timeline) After(event int) Position {
	for event++; event < len(t.Events) && !player.Runs(&t.Events[event]); event++ {
	}
	return Position{Event: min(event, len(t.Events))}
}

// runningBefore returns the last event before one at which a thread runs, or -1.
func (t *Timeline) runningBefore(event int) int {
	for event--; event >= 0 && !player.Runs(&t.Events[event]); event-- {
	}
	return event
}

// ThreadAt returns the thread that runs at a position. At the end it is the one that ran last.
func (t *Timeline) ThreadAt(p Position) uint32 {
	if p.Event >= len(t.Events) {
		p.Event = max(t.runningBefore(len(t.Events)), 0)
	}
	return t.Events[p.Event].Thread
}

// Arrival returns the last position of an event at which a thread runs.
func (t *Timeline) Arrival(event int) (Position, error) {
	if _, known := t.lengths[event]; !known {
		c, err := t.CursorAt(t.latestCheckpointIn(event))
		if err != nil {
			return Position{}, err
		}
		defer c.Close()
		if err := c.Run(t.After(event), translate.Hooks{}); err != nil {
			return Position{}, err
		}
	}
	return Position{event, t.lengths[event]}, nil
}

// Previous returns the position before p in a thread, or in any if that is 0.
func (t *Timeline) Previous(p Position, thread uint32) (previous Position, ok bool, err error) {
	if p.Steps > 0 && (thread == 0 || thread == t.ThreadAt(p)) {
		return Position{p.Event, p.Steps - 1}, true, nil
	}
	for event := t.runningBefore(p.Event); event >= 0; event = t.runningBefore(event) {
		if thread == 0 || t.Events[event].Thread == thread {
			previous, err = t.Arrival(event)
			return previous, err == nil, err
		}
	}
	return t.Start(), false, nil
}

// Count runs all of the timeline under the translator, and returns how many instructions that were.
// Those at which a thread arrives are among them, apart from any that fault.
func (t *Timeline) Count(h translate.Hooks) (instructions uint64, err error) {
	c, err := t.CursorAt(t.Start())
	if err != nil {
		return 0, err
	}
	defer c.Close()
	t.onlyForwards = true
	defer func() { t.onlyForwards = false }()
	if err := c.Run(t.End(), h); err != nil {
		return 0, err
	}
	for event, length := range t.lengths {
		if instructions += length; t.Events[event].Kind == recording.Call || t.Events[event].Kind == recording.Enter ||
			t.Events[event].Kind == recording.Instruction {
			instructions++
		}
	}
	return instructions, c.guest.Await()
}
