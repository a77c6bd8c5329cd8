package recorder

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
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
	cmd, release, err := j.helper(context.Background(), standbyRole, tree.Image, tree.Memory, tree.Listener)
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
	j, err := inheritedJob()
	if err != nil {
		return err
	}
	var files [3]*os.File
	for i := range files {
		syscall.CloseOnExec(jobFD + 1 + i) // a command that prints keys has no use for them
		files[i] = os.NewFile(uintptr(jobFD+1+i), "tree")
	}
	tree, err := supervisor.OpenTree(files[0], files[1], files[2])
	if err != nil {
		return err
	}
	defer tree.Close()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil || tree.IsClosed() {
		return err
	}
	// The time has lost its monotonic reading on the way here.
	now := time.Now()
	j.Manifest.Started = now.Add(-now.Sub(j.Manifest.Started))
	defer keepStandby(tree, j, 0)()
	config, finish := j.supervise(nil)
	return errors.Join(supervisor.NewHeir(tree, config).Run().Err, finish())
}
