//go:build linux && amd64

package session

import "github.com/reprise-faas/reprise/replay/debug/internal/program"

// Path returns the first of the user's lines as they ran, and whether there are more. Unlike Lines, it stops the
// program only to tell whose a frame is.
func (s *Session) Path(limit int) (path []program.Hit, more bool, err error) {
	own, err := s.rewindToOwn()
	if err != nil {
		return nil, false, err
	}
	foreign, lines := map[uint64]bool{}, map[uint64]int{} // by frame
	more, err = s.Search(program.Forwards, program.Selection{User: true, Lines: noLines}, func(h program.Hit) (bool, error) {
		if _, known := foreign[h.Frame]; own.sure && (!known || !h.Later && s.SharesThreads()) {
			frames, err := s.stackAt(h)
			if foreign[h.Frame] = own.isForeign(h, frames); err != nil {
				return false, err
			}
		}
		if foreign[h.Frame] || h.Minor && lines[h.Frame] == h.Line {
			return false, nil
		} else if len(path) == limit {
			return true, nil
		}
		path, lines[h.Frame] = append(path, h), h.Line
		return false, nil
	})
	return path, more, err
}

// Locals goes to a hit, and returns its function's name and variables.
func (s *Session) Locals(h program.Hit) (function string, values []program.Value, err error) {
	frame, err := s.frameAt(h)
	if err == nil {
		values, err = variables(frame)
	}
	return frame.Function, values, err
}
