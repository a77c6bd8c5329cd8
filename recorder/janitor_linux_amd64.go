package recorder

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/recording/store"
)

const (
	firstChoreDelay = 10 * time.Second
	// The least time between two rounds of chores. Each starts a process, which costs more than few calls do.
	choreInterval     = 2 * time.Minute
	rareChoreInterval = time.Hour
	// manyCalls take a reader some tens of milliseconds to index, so they do not wait for the interval.
	manyCalls = 16384
	// lastChorePatience is how long the end of a recording waits for them.
	lastChorePatience = 2 * time.Second
)

// A janitor applies retention, and spares the next reader from indexing weeks of calls at once. Both
// take memory in proportion to the whole store, so each round is a process of its own.
type janitor struct {
	job       *job
	remark    func(string)
	complaint string // the last

	committed, backlogged chan struct{}
	backlog               int // in calls; it belongs to the caller of noteCommit
}

func newJanitor(j *job, remark func(string)) *janitor {
	return &janitor{job: j, remark: remark, committed: make(chan struct{}, 1), backlogged: make(chan struct{}, 1)}
}

// indexesAlways is false for a bucket, whose thousand writers should not each index all of it, and
// where each round would have to ask a service for the keys.
func (j *job) indexesAlways() bool {
	return !strings.Contains(j.Store.Location, "://") && j.Store.KeysCommand == ""
}

func (j *janitor) noteCommit(calls int) {
	nudge(j.committed)
	if j.backlog += calls; j.backlog >= manyCalls && j.job.indexesAlways() {
		j.backlog = 0
		nudge(j.backlogged)
	}
}

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// start has chores done after commits, until stop is called.
func (j *janitor) start() (stop func()) {
	ctx, abort := context.WithCancel(context.Background())
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		rounds := j.work(ctx, stopping)
		if rounds > 0 && j.job.indexesAlways() {
			j.runRound(ctx)
		}
	})
	return func() {
		close(stopping)
		defer time.AfterFunc(lastChorePatience, abort).Stop()
		running.Wait()
		abort()
	}
}

func (j *janitor) work(ctx context.Context, stopping <-chan struct{}) (rounds int) {
	for interval := firstChoreDelay; ; rounds++ {
		select {
		case <-time.After(interval):
		case <-j.backlogged:
		case <-stopping:
			return rounds
		}
		select {
		case <-j.committed:
		case <-stopping:
			return rounds
		}
		j.runRound(ctx)
		if interval = choreInterval; !j.job.indexesAlways() {
			interval = rareChoreInterval
		}
	}
}

func (j *janitor) runRound(ctx context.Context) {
	cmd, release, err := j.job.helper(ctx, janitorRole)
	if err != nil {
		return
	}
	defer release()
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, time.Second
	output, _ := cmd.Output()
	if complaint := string(output); complaint != j.complaint && ctx.Err() == nil {
		if j.complaint = complaint; complaint != "" && j.remark != nil {
			go j.remark("old recordings could not be deleted: " + complaint)
		}
	}
}

// doChores is the main function of a round. It prints what the user should know.
func doChores() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	j, err := inheritedJob()
	if err != nil {
		return err
	}
	s, err := store.Open(j.Store)
	if err != nil {
		return err // which the supervisor meets too
	}
	defer s.Close()
	if j.Retention != (store.Retention{}) {
		if err := s.AutoGC(ctx, j.Retention); err != nil {
			fmt.Print(err)
		}
	}
	if j.indexesAlways() {
		return s.Sync(ctx) // whoever reads the store meets the same error
	}
	return nil
}
