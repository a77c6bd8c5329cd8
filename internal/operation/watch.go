package operation

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/controls"
)

// WatchScheduler is `reprise trace --watch`.
var WatchScheduler = &Operation[WatchQuery, controls.Watch]{Route{
	Name: "watchScheduler", Method: http.MethodPost, Path: "/controls/watch", Role: access.Operate,
	Summary: "Have a function's replicas note for a while which other processes take their CPU.",
}, watchScheduler}

// A WatchQuery says what to watch.
type WatchQuery struct {
	Place
	Function string        `query:"function" doc:"The function's name."`
	For      time.Duration `query:"for" doc:"How long: from 2 seconds to 10 minutes."`
}

func (q WatchQuery) check() error {
	const shortest = 2 * time.Second // which supervisors take to hear of it
	if q.Function == "" {
		return errors.New("no function is named")
	} else if q.For < shortest || q.For > controls.LongestWatch {
		return fmt.Errorf("the scheduler can be watched for %v to %v", shortest, controls.LongestWatch)
	}
	return Scope{Place: q.Place, Function: q.Function}.check()
}

func watchScheduler(s *session, q WatchQuery, yield func(controls.Watch) error) error {
	namespace, err := s.namespace(q.Place)
	if err == nil {
		err = s.Opening(Subject{Namespace: namespace, Function: q.Function})
	}
	if err != nil {
		return err
	} else if s.Store.Home == "" {
		return errors.New("there is no data folder: set REPRISE_HOME")
	}
	w := controls.Watch{Scope: controls.Scope{Namespace: namespace, Function: q.Function}, Until: time.Now().Add(q.For)}
	return yieldAll([]controls.Watch{w}, w.Save(s.Store.Home), yield)
}
