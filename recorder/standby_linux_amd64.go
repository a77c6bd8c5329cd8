package recorder

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
)

// standbyDelay spares a short command the cost of another process.
const standbyDelay = 200 * time.Millisecond

// handover is what a standby reads from its stdin. The end of that tells it that its supervisor is
// gone. The tree's three files are its descriptors 3 to 5.
type handover struct {
	Config supervisor.Config
	Args   []string
}

// keepStandby has a standby running until stop is called. Recording works without one.
func keepStandby(tree *supervisor.Tree, config supervisor.Config, args []string) (stop func()) {
	if len(args) == 0 {
		return func() {}
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for delay := standbyDelay; ; delay = min(2*delay, time.Minute) {
			select {
			case <-time.After(delay):
				runStandby(tree, handover{config, args}, stopping)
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

func runStandby(tree *supervisor.Tree, h handover, stopping <-chan struct{}) {
	cmd := exec.Command("/proc/self/exe", h.Args...)
	cmd.Args[0] = os.Args[0]
	cmd.ExtraFiles = []*os.File{tree.Image, tree.Memory, tree.Listener}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals to the job
	stdin, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	_ = json.NewEncoder(stdin).Encode(h) // if this fails, it ends
	ended := make(chan struct{})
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
}

func standby() error {
	var h handover
	if err := json.NewDecoder(os.Stdin).Decode(&h); err != nil {
		return err
	}
	tree, err := supervisor.OpenTree(os.NewFile(3, "stub"), os.NewFile(4, "rings"), os.NewFile(5, "listener"))
	if err != nil {
		return err
	}
	defer tree.Close()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil || tree.IsClosed() {
		return err
	}
	// The time has lost its monotonic reading on the way here.
	now := time.Now()
	h.Config.Started = now.Add(-now.Sub(h.Config.Started))
	defer keepStandby(tree, h.Config, h.Args)()
	return supervisor.NewHeir(tree, h.Config).Run().Err
}
