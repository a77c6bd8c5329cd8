package recorder

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
)

const (
	// standbyDelay spares a short command the cost of another process.
	standbyDelay = 100 * time.Millisecond
	// steadyTime is how long a standby has to last for the next to start without a longer wait.
	steadyTime = 10 * time.Second
)

// keepStandby has a standby running until stop is called. Recording works without one. With no delay,
// it returns only when the first has been started.
//
// The end of a standby's stdin tells it that its supervisor is gone.
func keepStandby(tree *supervisor.Tree, j *job, delay time.Duration) (stop func()) {
	if !j.Helpers {
		return func() {}
	}
	var cmd *exec.Cmd
	if delay == 0 {
		cmd = startStandby(tree, j)
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for delay = standbyDelay; ; delay = min(2*delay, time.Minute) {
			if cmd != nil && awaitStandby(cmd, stopping) > steadyTime {
				delay = standbyDelay
			}
			select {
			case <-time.After(delay):
				cmd = startStandby(tree, j)
			case <-stopping:
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}

func startStandby(tree *supervisor.Tree, j *job) *exec.Cmd {
	cmd, release, err := j.helper(context.Background(), standbyRole, j.treeFiles(tree)...)
	if err != nil {
		return nil
	}
	defer release()
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil { // cmd keeps the pipe open
		return nil
	}
	return cmd
}

func awaitStandby(cmd *exec.Cmd, stopping <-chan struct{}) (lasted time.Duration) {
	start, ended := time.Now(), make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-stopping:
		_ = cmd.Process.Kill()
		<-ended
	}
	return time.Since(start)
}

func standby() error {
	j, tree, err := inheritedTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil || tree.IsClosed() {
		return err
	}
	defer keepStandby(tree, j, 0)()
	if j.Container != nil {
		return j.superviseContainer(tree, supervisor.NewHeir)
	}
	defer j.removeCgroup()
	config, finish := j.supervise(nil)
	s := supervisor.NewHeir(tree, config)
	defer j.obey(s)()
	return errors.Join(s.Run().Err, finish())
}
