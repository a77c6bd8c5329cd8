package conduct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// ErrTooMuch means that the acts would not fit into memory.
var ErrTooMuch = errors.New("there is too much to audit at once; give a shorter period with --since and --until")

// A Function is what the readings of one function's recordings have in common.
type Function struct {
	Secrets Secrets
	// Room is how many more acts there may be.
	Room int

	names map[string]string // that an address was last looked up by
	texts map[string]string // so that each path is held once
}

func (f *Function) intern(text []byte) string {
	if known, ok := f.texts[string(text)]; ok {
		return known
	} else if f.texts == nil || len(f.texts) > 1<<16 {
		f.texts = map[string]string{}
	}
	s := string(text)
	f.texts[s] = s
	return s
}

// An Account is what was done in one recording.
type Account struct {
	*Source
	Episodes []*Episode // the oldest first
	// Doubts say what could not be looked at, and how often.
	Doubts map[string]int
	Lost   uint64           // sightings
	Spawns map[uint32]Spawn // by the child's log

	function  *Function
	recording *recording.Recording // while it is read
	calls     map[uint32][]*Episode
	named     map[[2]uint64]string // peers, as timelines have them, by log and event
	idle      map[idleKey]*Episode
	births    map[uint32]birth
	sends     map[uint32][]send
	lives     map[uint32][]*life // by thread; nil if there is no witness
	starts    map[uint32][]start // by process; likewise
}

// A Spawn is the event at which a process started another, or its last before a vfork, in which its stack is
// not its own.
type Spawn struct {
	Log   uint32
	Event uint64
}

type idleKey struct {
	log    uint32
	minute time.Duration // or -1 for the start-up
}

// Read gives the account of a recording.
func (f *Function) Read(ctx context.Context, s *Source, r *recording.Recording) (*Account, error) {
	a := &Account{
		Source: s, Doubts: map[string]int{}, Spawns: map[uint32]Spawn{}, function: f, recording: r, calls: map[uint32][]*Episode{},
		named: map[[2]uint64]string{}, idle: map[idleKey]*Episode{}, births: map[uint32]birth{}, sends: map[uint32][]send{},
	}
	if len(s.Testimonies) > 0 {
		a.lives, a.starts = map[uint32][]*life{}, map[uint32][]start{}
	}
	for _, value := range s.Manifest.Secrets {
		f.Secrets.add("", value)
	}
	a.takeCalls()
	for i, run := range s.Runs {
		isLast := i+1 == len(s.Runs) || s.Runs[i+1].Log != run.Log
		beyond, err := a.readRun(ctx, run, s.Live && isLast)
		if ctx.Err() != nil || errors.Is(err, ErrTooMuch) {
			return nil, cmp.Or(ctx.Err(), err)
		} else if err != nil {
			a.Doubts[fmt.Sprintf("log %d of recording %s cannot be read to its end: %v", run.Log, s.ID, err)]++
		} else if beyond && run.First == 1 { // logs are numbered as they begin
			break
		}
	}
	a.hearWitness()
	slices.SortStableFunc(a.Episodes, func(x, y *Episode) int { return x.Started.Compare(y.Started) })
	for _, e := range a.Episodes {
		slices.SortStableFunc(e.Acts, func(x, y *Act) int { return cmp.Compare(x.First, y.First) })
	}
	f.Room -= s.acts
	a.recording, a.named, a.births, a.lives, a.starts, s.Calls, s.Testimonies = nil, nil, nil, nil, nil, nil, nil
	return a, nil
}

func (a *Account) takeCalls() {
	for i, call := range a.Calls {
		e := NewEpisode(a.Source, call)
		e.IsFirst = i == 0 && a.From <= 0
		a.Episodes, a.calls[call.Log] = append(a.Episodes, e), append(a.calls[call.Log], e)
		for _, m := range call.Timeline {
			if m.Kind == recording.MomentConnection || m.Kind == recording.MomentHTTP || m.Object != nil {
				a.named[[2]uint64{uint64(m.Log), m.Event}] = m.Text
			}
		}
		if call.Omitted > 0 {
			a.Doubts["a call's timeline was cut short, so some of its requests and objects may not be listed"]++
		}
	}
	for _, calls := range a.calls {
		slices.SortStableFunc(calls, func(x, y *Episode) int { return cmp.Compare(x.Call.Request.First, y.Call.Request.First) })
	}
}

// readRun reports whether the run begins long after the period.
func (a *Account) readRun(ctx context.Context, run store.Run, goesOn bool) (beyond bool, _ error) {
	log, err := a.recording.OpenLogAt(run.Log, run.First)
	if err != nil {
		return false, err
	}
	defer log.Close()
	p := a.newProcess(run.Log)
	complete := false
	defer func() {
		if complete && goesOn { // the log is ahead of all testimony
			p.now = forever
		}
		p.endLives(p.now == forever)
	}()
	for count := 0; !complete; count++ {
		e, err := log.Next()
		switch {
		case err == io.EOF:
			return false, nil
		case err != nil:
			return false, err
		case e.Time > a.Until && p.parent == nil:
			return count == 0 && e.Time-a.Until > time.Minute, nil
		case count%4096 > 0:
		case ctx.Err() != nil:
			return false, ctx.Err()
		case a.acts > a.function.Room:
			return false, ErrTooMuch
		}
		p.see(log.Number(), e)
		complete = log.Number() >= run.Last
	}
	return false, nil
}

// outside returns the episode for what a process does for no call.
func (a *Account) outside(log uint32, at time.Duration) *Episode {
	when := a.Manifest.Started.Add(at)
	key := idleKey{log, at / time.Minute}
	startUp := a.From <= 0 && (len(a.Calls) == 0 || when.Before(a.Calls[0].Started))
	if startUp {
		key = idleKey{minute: -1}
	}
	if a.idle[key] == nil {
		a.idle[key] = &Episode{Source: a.Source, Log: log, Started: when, StartUp: startUp}
		a.Episodes = append(a.Episodes, a.idle[key])
	}
	return a.idle[key]
}

func statusText(status int) string {
	if status == 0 {
		return ""
	}
	return strconv.Itoa(status)
}
