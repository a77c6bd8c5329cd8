//go:build linux && amd64

package supervisor

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
)

const (
	retryInterval = time.Second
	confirmDelay  = 2 * time.Second

	// A call is listed at once while calls are few. Each commit costs some space, so under load they
	// come further apart, and further still while a guest only keeps itself busy.
	busyCommitInterval  = 4 * time.Second
	promptCommits       = 8
	quietCommitInterval = 30 * time.Second
	folderFlushInterval = time.Second
	maxUncommittedCalls = 8192
)

// A Catalog lists what a recording holds, with its next commit. A later entry replaces an earlier one
// for the same invocation or interruption.
type Catalog interface {
	AddInvocation(*recording.Invocation)
	AddInterruption(recording.Interruption)
	AddTestimony(*testimony.Testimony)
}

// archive is the supervisor's hold on the stored recording.
type archive struct {
	writer   *recording.Writer // nil during an outage, and until it is first opened
	catalog  Catalog
	opening  chan opened // while an attempt is under way
	attempts sync.WaitGroup
	failure  error // the first from writer, which will begin an outage

	outage    error // the cause of the last
	reported  bool  // to the user, and no commit has been made since
	retryDue  time.Duration
	resumedAt time.Duration
	unlisted  []*recording.Invocation // that ended during the outage

	hasEvents   bool // since the last commit
	news        int  // entries in the catalog, likewise
	committedAt time.Duration
	unconfirmed bool          // a commit does not wait for the disk, so it may have failed unseen
	paidUntil   time.Duration // each prompt commit moves this on
}

type opened struct {
	writer  *recording.Writer
	catalog Catalog
	err     error
}

func (a *archive) isUntried() bool { return a.writer == nil && a.outage == nil }

func (a *archive) works() bool { return a.writer != nil && a.failure == nil }

func (a *archive) isBusy() bool { return !a.works() || a.hasEvents || a.news > 0 || a.unconfirmed }

func (a *archive) check(err error) {
	if err != nil && a.failure == nil {
		a.failure = err
	}
}

// tendArchive begins an outage after a failure, and tries from time to time to end it.
func (s *Supervisor) tendArchive() {
	a := &s.archive
	if a.check(s.files.failure()); a.failure != nil {
		s.beginOutage()
	}
	// It may have to wait for a command that prints keys, and the guests must not.
	if a.writer == nil && a.opening == nil && s.clock.now() >= a.retryDue {
		result := make(chan opened, 1)
		a.opening = result
		a.attempts.Go(func() {
			writer, catalog, err := s.config.Open()
			result <- opened{writer, catalog, err}
			s.tree.ringDoorbell()
		})
	}
	select {
	case o := <-a.opening:
		s.adopt(o)
	default:
	}
}

// openNow makes one more attempt if there is an outage, and waits for it.
func (s *Supervisor) openNow() {
	a := &s.archive
	if s.tendArchive(); a.writer == nil && a.opening == nil {
		a.retryDue = 0
		s.tendArchive()
	}
	if a.attempts.Wait(); a.opening != nil {
		s.adopt(<-a.opening)
	}
	a.retryDue = never
}

func (s *Supervisor) adopt(o opened) {
	a := &s.archive
	a.opening = nil
	s.clock.update()
	if a.check(o.err); o.err == nil {
		a.writer, a.catalog = o.writer, o.catalog
		s.files.use(o.writer)
		s.resume()
	}
	if a.failure != nil {
		s.beginOutage()
	}
}

func (s *Supervisor) beginOutage() {
	a := &s.archive
	s.files.use(nil)
	if a.writer != nil {
		a.writer.Drop()
	}
	a.outage = fmt.Errorf("the recording could not be written: %w", a.failure)
	if !a.reported {
		a.reported = true
		s.remark(a.outage.Error() + "; the command runs on, and recording resumes when it can")
	}
	a.writer, a.catalog, a.failure, a.hasEvents, a.news = nil, nil, nil, false, 0
	a.retryDue = max(a.retryDue, s.clock.now()+retryInterval)
	for _, p := range s.processes {
		p.scribe.history.detach()
	}
}

// resume goes on with every log from where it is stored.
func (s *Supervisor) resume() {
	a := &s.archive
	gapEvents := map[uint32]uint64{}
	for _, id := range a.writer.OpenLogs() {
		if s.histories[id] == nil {
			h := s.newHistory(&process{id: id})
			gapEvents[id] = h.attach(a.outage)
			h.close(0, recording.Killed, 0)
		}
	}
	for id, h := range s.histories {
		gapEvents[id] = h.attach(a.outage)
	}
	if a.outage != nil {
		a.resumedAt = s.clock.now()
	}
	s.listPause(0)
	for _, call := range a.unlisted {
		call.Missing = cmp.Or(call.Missing, a.outage.Error())
		renumber(call, gapEvents)
		s.list(call)
	}
	a.unlisted, a.paidUntil = nil, 0
}

func (s *Supervisor) commitIfDue() {
	a, now := &s.archive, s.clock.now()
	var due bool
	switch {
	case !a.works() || s.files.isBusy(): // a call is listed only with all that it needs
	case a.catalog == nil:
		due = a.hasEvents && now >= a.committedAt+folderFlushInterval
	case a.news == 0 && a.unconfirmed && now >= a.committedAt+confirmDelay:
		a.check(a.writer.Commit())
		a.unconfirmed = false
	case a.news == 0:
		due = a.hasEvents && now >= a.committedAt+quietCommitInterval
	case now+(promptCommits-1)*busyCommitInterval >= a.paidUntil && now >= a.committedAt+drainInterval/2:
		due, a.paidUntil = true, max(a.paidUntil, now)+busyCommitInterval
	default:
		due = a.news >= maxUncommittedCalls
	}
	if a.check(s.files.failure()); !due {
		return
	}
	s.tracker.Flush()
	for _, h := range s.histories {
		h.flush()
	}
	if s.testify(); a.works() {
		a.check(a.writer.Commit())
	}
	if s.config.Committed != nil {
		s.config.Committed(a.news)
	}
	a.hasEvents, a.news, a.committedAt, a.unconfirmed = false, 0, now, a.catalog != nil
	// A disk that is nearly full fails again and again.
	if a.reported && now > a.resumedAt+calmTime {
		a.reported = false
		s.remark("recording has resumed")
	}
}

// remark does not wait, since whoever reads stderr may not.
func (s *Supervisor) remark(text string) {
	if s.config.Remark != nil {
		go s.config.Remark(text)
	}
}

func (s *Supervisor) closeArchive() error {
	a := &s.archive
	if a.check(s.files.failure()); a.works() {
		s.testify()
		return a.writer.Close()
	}
	if a.failure != nil {
		s.beginOutage()
	}
	return a.outage
}
