package debug

import (
	"errors"
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// A locator is a program that can say what has led to an event.
type locator interface {
	// Behind goes there, and returns the thread to look at.
	Behind(event int) (thread uint64, err error)
}

func stacks(t Target, events []uint64) (map[uint64][]Frame, error) {
	found := map[uint64][]Frame{}
	if t.Options.Remark = nil; len(events) == 0 {
		return found, nil
	} else if call := t.Invocation; call != nil && (t.Log == 0 || t.Log == call.Log) { // work may outlive the response
		t.Invocation = new(*call)
		t.Invocation.LastEvent = max(call.LastEvent, slices.Max(events))
	}
	err := t.withStage(func(s *stage) error {
		opened, err := s.session()
		if err != nil {
			return err
		}
		defer opened.Close()
		for _, event := range slices.Compact(slices.Sorted(slices.Values(events))) {
			if i := event - s.Number(0); i < uint64(len(s.Events)) {
				found[event] = stackBehind(opened.Program, int(i), s.Served())
			}
		}
		return nil
	})
	if _, foreign := errors.AsType[*program.UnsupportedError](err); foreign {
		err = nil
	}
	return found, err
}

// stackBehind finds none for a thread that ends with the event.
func stackBehind(p program.Program, event int, served bool) (frames []Frame) {
	thread, err := p.(locator).Behind(event)
	threads := []uint64{thread}
	if served {
		threads = append(threads, p.Caller())
	}
	for i := 0; i < len(threads) && len(frames) == 0 && err == nil; i++ {
		var all []program.Frame
		all, err = p.Stack(threads[i], 0)
		for _, f := range all {
			if f.User {
				frames = append(frames, Frame{f.Function, f.Path, f.Line})
			}
		}
	}
	return frames
}
