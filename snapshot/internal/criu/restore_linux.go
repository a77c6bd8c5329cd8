package criu

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	gocriu "github.com/checkpoint-restore/go-criu/v7"
	"github.com/checkpoint-restore/go-criu/v7/rpc"
	"golang.org/x/sys/unix"
)

// A Copy is a restored process, and a child of this one. It is stopped until it gets SIGCONT.
type Copy struct {
	*os.Process
	InnerPid int // as the container knows it
}

// Restore makes a copy, whose streams take the place of the original's.
func (c *Container) Restore(image *Image, streams []int) (*Copy, error) {
	var d details
	text, err := os.ReadFile(filepath.Join(image.Dir(), detailsName))
	if err := errors.Join(err, json.Unmarshal(text, &d)); err != nil {
		return nil, err
	} else if err := c.followLinks(false); err != nil {
		return nil, err
	}
	options := &rpc.CriuOpts{
		RstSibling: new(true),
		JoinNs:     []*rpc.JoinNamespace{{Ns: new("mnt"), NsFile: new(proc(os.Getpid(), "fd", fmt.Sprint(c.copyMounts.Fd())))}},
	}
	inherited := map[string]int{pidNamespace: int(c.namespaces["pid"].Fd())}
	for i, name := range d.Streams {
		if strings.HasPrefix(name, "pipe:") {
			inherited[name] = streams[i]
		}
	}
	for key, fd := range inherited {
		open, err := unix.Dup(fd) // which is not closed on exec
		if err != nil {
			return nil, os.NewSyscallError("dup", err)
		}
		defer func() { _ = unix.Close(open) }()
		options.InheritFd = append(options.InheritFd, &rpc.InheritFd{Key: &key, Fd: new(int32(open))})
	}
	w := &restoreWatcher{container: c}
	err = c.run(image, options, func(process *gocriu.Criu) error { return process.Restore(options, w) })
	if err = errors.Join(err, c.followLinks(true)); err != nil {
		reapAll(w.process)
		return nil, err
	}
	return &Copy{w.process, d.Pid}, nil
}

// reapAll clears up after a failure, which may have come before the copy was named.
func reapAll(known *os.Process) {
	if known != nil {
		_ = known.Kill()
		_, _ = known.Wait()
	}
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG, nil)
	}
}

type restoreWatcher struct {
	gocriu.NoNotify
	container *Container
	process   *os.Process
}

// SetupNamespaces comes before the copy has its memory, so all of that is charged to the container.
func (w *restoreWatcher) SetupNamespaces(pid int32) error {
	w.process, _ = os.FindProcess(int(pid)) // which never fails here
	return w.container.adopt(int(pid))
}
