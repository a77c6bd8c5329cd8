//go:build linux && amd64

package session

import (
	"slices"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// maxBeforeRoot is how many lines of other calls may run before that of the request is given up on.
const maxBeforeRoot = 10_000

// A root is the outermost frame of the user's that serves a request. It tells that call from the others
// which are under way.
type root struct {
	program.Frame
	thread uint64
	sure   bool            // the thread is the one that got the request, and did not hand it to another
	rivals map[uint64]bool // threads that have served other requests
}

// findRoot takes the first frame that begins in the request's thread, below none that was there before. It
// returns the zero root if none of the user's lines ran, and stands anywhere.
func (s *Session) findRoot() (found root, err error) {
	if err := s.Rewind(program.Backwards); err != nil {
		return found, err
	}
	older, count := map[uint64]bool{}, 0
	_, err = s.Search(program.Forwards, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if count++; h.Later || found.thread != 0 && h.Thread != s.Caller() {
			older[h.Frame] = true
			return count == maxBeforeRoot, nil
		}
		frame, err := s.frameAt(h)
		if err != nil {
			return false, err
		}
		frames, err := s.Stack(h.Thread, 0)
		if !slices.ContainsFunc(frames, func(f program.Frame) bool { return older[f.Key] && f.Key != h.Frame }) {
			found = root{frame, h.Thread, h.Thread == s.Caller(), map[uint64]bool{}}
		}
		return found.sure, err
	})
	return found, err
}

// isForeign reports whether a hit's stack serves another request with the same code. A root that only awaits
// is no proof, since this call's may await what another thread does.
func (r root) isForeign(h program.Hit, frames []program.Frame) bool {
	has := func(function string) bool {
		return r.sure && !keysOf(frames)[r.Key] &&
			slices.ContainsFunc(frames, func(f program.Frame) bool { return f.Function == function && f.Path == r.Path })
	}
	if has(r.Function) {
		r.rivals[h.Thread] = true
		return true
	}
	return (h.Earlier || r.rivals[h.Thread]) && has(program.Awaiting+r.Function)
}

// rewindToOwn goes to the very beginning. It returns the call's root, if there is a call.
func (s *Session) rewindToOwn() (own root, err error) {
	if s.Subject.Served() {
		if own, err = s.findRoot(); err != nil {
			return own, err
		}
	}
	return own, s.Rewind(program.Backwards)
}

func (s *Session) stackAt(h program.Hit) ([]program.Frame, error) {
	if err := s.Go(h); err != nil {
		return nil, err
	}
	return s.Stack(h.Thread, 0)
}

// ownLines visits the selected hits from the start, with their stacks. It leaves out those of other calls.
func (s *Session) ownLines(selection program.Selection, wanted func(program.Hit) bool, visit func(program.Hit, []program.Frame) (bool, error)) (done bool, err error) {
	own, err := s.rewindToOwn()
	if err != nil {
		return false, err
	}
	return s.Search(program.Forwards, selection, func(h program.Hit) (bool, error) {
		if !wanted(h) {
			return false, nil
		}
		frames, err := s.stackAt(h)
		i := slices.IndexFunc(frames, func(f program.Frame) bool { return f.Key == h.Frame })
		if len(frames) == 0 || err != nil || own.isForeign(h, frames) {
			return false, err
		}
		return visit(h, frames[max(i, 0):])
	})
}
