package operation

import (
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// A caller has an invocation's id before the recorder has stored the call, or its end.
const (
	freshID     = 10 * time.Second // the age up to which an id may be yet to be listed
	listingWait = 5 * time.Second
	endWait     = 2 * time.Second
	lookAgain   = 100 * time.Millisecond
)

// locate returns the place of a whole id: another namespace, if none was named and it lies there. It waits
// briefly for a call that has only just been made. Of anything else the usual place will tell.
func (s *session) locate(p Place, ref string) Place {
	id, err := uuid.Parse(ref)
	if err != nil {
		return p
	}
	began := time.Now()
	for {
		found, call := s.search(p, id)
		var due time.Time
		if minted := time.Unix(id.Time().UnixTime()); found == nil && id.Version() == 7 && time.Until(minted) < freshID {
			due = earlier(minted.Add(freshID), began.Add(listingWait))
		} else if call != nil && call.Outcome == recording.OutcomeRunning {
			due = began.Add(endWait)
		}
		if time.Now().After(due) || s.ctx.Err() != nil {
			if found != nil {
				return *found
			}
			return p
		}
		time.Sleep(lookAgain)
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// search looks once for an invocation or a recording. It makes no remark, as the look is repeated.
func (s *session) search(p Place, id uuid.UUID) (found *Place, call *recording.Invocation) {
	usual, err := s.namespace(p)
	if err == nil {
		if call, ok := s.holds(usual, id); ok {
			return &Place{usual}, call
		}
	}
	if p.Namespace != "" {
		return nil, nil
	}
	for _, name := range s.namespaces(s.role) {
		if name == usual {
			continue
		} else if call, ok := s.holds(name, id); ok {
			return &Place{name}, call
		}
	}
	return nil, nil
}

func (s *session) holds(namespace string, id uuid.UUID) (*recording.Invocation, bool) {
	open, err := s.store(namespace, s.role)
	if err != nil {
		return nil, false
	}
	for call, err := range open.List(s.ctx, store.Filter{Ref: id.String(), Limit: 1}) {
		return call, err == nil
	}
	recordings, _ := open.Recordings(s.ctx, store.Filter{Ref: id.String()})
	return nil, len(recordings) > 0
}
