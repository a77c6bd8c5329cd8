package snapshot

import (
	"encoding/json"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/internal/warm"
)

const (
	keeperWord = "snapshot-keeper"
	listenerFD = 3
	// lastWords is how long a keeper may go on after its container has ended.
	lastWords = 5 * time.Second
)

// A keeper reads its Options from stdin, and then a process id. It ends when stdin does.

func open(o Options) (*Keeper, error) {
	listener, err := listen(o.Dir)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command("/proc/self/exe", keeperWord)
	cmd.Args[0], cmd.Dir, cmd.Stdin, cmd.ExtraFiles = os.Args[0], "/", theirs, []*os.File{listener}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	_ = cmd.Process.Release()
	// If the keeper has died, the container finds that out when it asks.
	orders := json.NewEncoder(ours)
	_ = orders.Encode(o)
	return &Keeper{attach: func(pid int) { _ = orders.Encode(pid) }, close: func() { _ = ours.Close() }}, nil
}

func listen(dir string) (*os.File, error) {
	folder, err := os.Open(dir) // whose own path may be too long for a socket's
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	path := filepath.Join(memfile.Path(folder), filepath.Base(warm.Socket))
	listener, err := net.ListenUnix("unixpacket", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, err
	}
	return listener.File()
}

func runHelper() (bool, error) {
	if len(os.Args) != 2 || os.Args[1] != keeperWord {
		return false, nil
	}
	// A shim is exempt from kills for want of memory, and this need not be.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	file := os.NewFile(listenerFD, "listener")
	listener, err := net.FileListener(file)
	k, orders := new(keeper), json.NewDecoder(os.Stdin)
	if err := errors.Join(err, file.Close(), orders.Decode(&k.Options)); err != nil {
		return true, err
	}
	k.prepare()
	var first int
	if orders.Decode(&first) != nil { // the container was never created
		return true, nil
	}
	k.attach(first)
	go func() {
		_ = orders.Decode(new(any))
		_ = listener.Close()
		time.Sleep(lastWords)
		_ = unix.Kill(0, unix.SIGKILL) // with a CRIU that hangs
	}()
	k.serve(listener.(*net.UnixListener))
	return true, nil
}
