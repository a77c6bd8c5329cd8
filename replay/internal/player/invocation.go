//go:build linux && amd64

package player

import (
	"fmt"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
)

const (
	// maxAncestors bounds the forks through which a process is reached.
	maxAncestors = 64
	// clockEvery is how many events pass between looks at the clock.
	clockEvery = 256
	// costRatio keeps the keyframes on the way to a fifth of a replay's time.
	costRatio = 4
)

func runInvocation(r *recording.Recording, inv *recording.Invocation, o Options) (Result, error) {
	if inv.Request.First == 0 || inv.LastEvent < inv.Request.First {
		return Result{}, fmt.Errorf("the invocation is %w: it names no events", recording.ErrCorrupt)
	}
	s, p, err := seek(r, inv.Log, inv.Request.First, o, needs{forks: inv.Stream != 0})
	if err != nil {
		return Result{}, err
	}
	defer s.close()
	s.seeking, s.result = false, Result{Processes: 1}
	s.request = tap{Span: inv.Request, stream: streamRequest, process: p}
	if inv.Stream != 0 {
		err = s.runCommand(p, inv)
	} else {
		s.response = tap{Span: inv.Response, stream: streamResponse, process: p}
		// What follows the last event may not be stored yet, so it is not read.
		if err = p.runTo(inv.LastEvent); err == nil {
			err = p.play()
		}
		err = p.explain(err)
	}
	switch {
	case err != nil:
		return s.result, err
	case len(s.missing) > 0:
		return s.result, &IncompleteError{s.missing}
	case s.request.Size > 0 || s.response.Size > 0:
		return s.result, fmt.Errorf("the invocation is %w: its events lack %d bytes of its request, and %d of its response",
			recording.ErrCorrupt, s.request.Size, s.response.Size)
	}
	return s.result, nil
}

func makeKeyframe(r *recording.Recording, log uint32, event uint64, o Options, emit func(*recording.Event) error) error {
	s, p, err := seek(r, log, event, o, needs{})
	if err != nil {
		return err
	}
	defer s.close()
	return p.explain(p.capture(emit))
}

// seek returns a session whose process stands before an event.
func seek(r *recording.Recording, log uint32, event uint64, o Options, n needs) (*session, *process, error) {
	origin, err := r.Origin(log, event)
	if err != nil {
		return nil, nil, err
	}
	n.forks = n.forks || origin.Opening == parts.AtFork
	s, err := newSession(r, o, n)
	if err != nil {
		return nil, nil, err
	}
	s.alone, s.seeking, s.cache.since = true, true, time.Now()
	p, err := s.reach(log, event, origin, 0)
	if err == nil {
		// The same call is often replayed again.
		err = p.explain(p.cacheIfDue(o.KeyframeSpacing / 4))
	}
	if err != nil {
		s.close()
		return nil, nil, err
	}
	return s, p, nil
}

func (s *session) reach(log uint32, event uint64, origin parts.Origin, depth int) (*process, error) {
	p, err := s.begin(log, event, origin, depth)
	if err != nil {
		return nil, err
	}
	s.open = append(s.open, p)
	p.time = p.next.Time
	return p, p.explain(p.runTo(event))
}

// begin opens a process as near to an event as it can.
func (s *session) begin(log uint32, event uint64, origin parts.Origin, depth int) (*process, error) {
	for _, cached := range s.cachedBetween(log, origin.Event, event) {
		if p, err := s.resume(log, cached); err == nil {
			return p, nil
		}
	}
	if origin.Opening != parts.AtFork {
		return openProcess(s, log, origin.Event, nil)
	}
	if depth == maxAncestors {
		return nil, fmt.Errorf("the process is more than %d forks from a keyframe, which is too many to replay", maxAncestors)
	}
	parentOrigin, err := s.recording.Origin(origin.Parent, origin.ParentEvent)
	if err != nil {
		return nil, err
	}
	parent, err := s.reach(origin.Parent, origin.ParentEvent, parentOrigin, depth+1)
	if err != nil {
		return nil, err
	}
	defer s.remove(parent)
	return openProcess(s, log, origin.Event, parent)
}

// runTo replays the events before one.
func (p *process) runTo(event uint64) error {
	for s := p.session; p.index < event; {
		if err := p.step(); err != nil {
			return err
		}
		if p.next == nil {
			return fmt.Errorf("the recording is %w: log %d ends before event %d", recording.ErrCorrupt, p.id, event)
		}
		if s.seeking && p.index%clockEvery == 0 {
			if err := p.cacheIfDue(max(s.options.KeyframeSpacing, costRatio*s.cache.cost)); err != nil {
				return err
			}
		}
	}
	return nil
}

// A tap copies the bytes of one message out of a guest. Skip and Size count down as they pass.
type tap struct {
	recording.Span
	stream  uint64
	process *process
}

// take is given each Received effect for a request, or each Sent for a response.
func (t *tap) take(f *recording.Effect) {
	if t.Size <= 0 || int32(f.Offset) != t.Descriptor || t.process.index < t.First || t.process.index > t.Last {
		return
	}
	skipped := min(uint64(t.Skip), f.Size)
	size := min(uint64(t.Size), f.Size-skipped)
	t.Skip, t.Size = t.Skip-int64(skipped), t.Size-int64(size)
	t.process.guest.Print(t.stream, f.Addr+skipped, size)
}
