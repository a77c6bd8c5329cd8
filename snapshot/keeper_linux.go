package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/warm"
	"github.com/reprise-faas/reprise/snapshot/internal/criu"
	"github.com/reprise-faas/reprise/snapshot/internal/vault"
)

const (
	// runDir is in a folder that every shim has, and that is in memory on nearly every machine.
	runDir = "/run/containerd/reprise-snapshots"

	requestPatience = 5 * time.Second
	// maxFailures is after how many, with no success between, a container does without snapshots.
	maxFailures = 3
	// infancy is the time within which a lasting copy's failure is blamed on its snapshot.
	infancy = 10 * time.Second
)

// A keeper serves one connection at a time, so a container has at most one copy. Two would have the same
// process id and port.
type keeper struct {
	Options
	program   string
	container *criu.Container
	vault     *vault.Vault // nil if snapshots are not shared
	obstacle  error        // to any further snapshot
	failures  int

	image *criu.Image // nil until there is one
	name  string      // its own
}

func (k *keeper) prepare() {
	var system unix.Statfs_t
	if k.program, k.obstacle = criu.Find(); k.obstacle != nil {
		return
	} else if k.obstacle = os.MkdirAll(runDir, 0o700); k.obstacle != nil {
		return
	} else if unix.Statfs(runDir, &system) != nil || system.Type != unix.TMPFS_MAGIC {
		k.obstacle = fmt.Errorf("%s has to be on a tmpfs, as the key of snapshots must not reach a disk", filepath.Dir(runDir))
	} else if k.Identity != "" {
		k.vault, k.obstacle = vault.Open(filepath.Join(k.Home, "snapshots"), filepath.Join(runDir, "key"))
	}
}

func (k *keeper) attach(first int) {
	if k.obstacle == nil {
		k.container, k.obstacle = criu.Open(k.program, filepath.Join(runDir, "criu"), first)
	}
}

func (k *keeper) serve(listener *net.UnixListener) {
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		k.answer(warm.Conn{UnixConn: conn})
		if _ = conn.Close(); !k.PerCall {
			k.dropImage()
		}
	}
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}

func (k *keeper) answer(conn warm.Conn) {
	var request warm.Request
	_ = conn.SetReadDeadline(time.Now().Add(requestPatience))
	streams, err := conn.Receive(&request)
	defer closeAll(streams)
	if _ = conn.SetReadDeadline(time.Time{}); err != nil || request.Dump || len(streams) != 3 {
		return
	}
	if err := k.start(conn, k.nameFor(request.Command), streams); err != nil {
		_ = conn.Send(warm.Reply{Remark: err.Error()})
	}
}

func (k *keeper) start(conn warm.Conn, name string, streams []int) error {
	if k.obstacle != nil {
		return k.obstacle
	}
	var remark string
	switch err := k.load(name); {
	case err == nil:
		if err = k.restore(conn, streams); err == nil {
			return nil
		}
		remark = "the snapshot cannot be restored, so the server starts cold: " + err.Error()
		if k.discard(name); k.fail(err) {
			return k.obstacle
		}
	case !errors.Is(err, fs.ErrNotExist):
		remark = "the stored snapshot cannot be read, so the server starts cold: " + err.Error()
	}
	return k.take(conn, name, streams, remark)
}

// fail reports whether that was the last attempt.
func (k *keeper) fail(err error) bool {
	if k.failures++; k.failures == maxFailures {
		k.obstacle = fmt.Errorf("snapshots have failed %d times: %w", maxFailures, err)
	}
	return k.obstacle != nil
}

func (k *keeper) load(name string) error {
	if k.image != nil && k.name == name {
		return nil
	} else if k.dropImage(); k.vault == nil {
		return fs.ErrNotExist
	}
	image, err := criu.NewImage()
	if err != nil {
		return err
	} else if err := k.vault.Get(name, image.Dir()); err != nil {
		image.Close()
		return err
	}
	k.image, k.name = image, name
	return nil
}

func (k *keeper) dropImage() {
	if k.image != nil {
		k.image.Close()
		k.image = nil
	}
}

func (k *keeper) discard(name string) {
	if k.dropImage(); k.vault != nil {
		k.vault.Remove(name)
	}
}

// restore returns when the copy has ended, or if there is none.
func (k *keeper) restore(conn warm.Conn, streams []int) error {
	process, err := k.container.Restore(k.image, streams)
	if err != nil {
		return err
	}
	began := time.Now()
	_ = process.Signal(unix.SIGCONT)
	_ = conn.Send(warm.Reply{Pid: process.InnerPid})
	go func() {
		fds, _ := conn.Receive(new(any))
		closeAll(fds)
		_ = process.Kill()
	}()
	if k.failures = 0; !k.PerCall {
		k.dropImage()
	}
	status := syscall.WaitStatus(unix.SIGKILL)
	if state, err := process.Wait(); err == nil {
		status = state.Sys().(syscall.WaitStatus)
	}
	stopped := status.Signaled() && (status.Signal() == unix.SIGKILL || status.Signal() == unix.SIGTERM)
	if !k.PerCall && status != 0 && !stopped && time.Since(began) < infancy {
		k.discard(k.name)
	}
	_ = conn.Send(warm.Reply{Status: uint32(status)})
	return nil
}

// take has the container start its server cold, and dumps that once it has frozen.
func (k *keeper) take(conn warm.Conn, name string, streams []int, remark string) error {
	var before listing
	if k.vault != nil {
		before = listFiles(k.container)
	}
	if conn.Send(warm.Reply{Wanted: true, Remark: remark}) != nil {
		return nil
	}
	var request warm.Request
	pidfd, err := conn.Receive(&request)
	defer closeAll(pidfd)
	if err != nil || !request.Dump || len(pidfd) != 1 {
		k.fail(errors.New("the server has not frozen"))
		return nil
	}
	image, err := k.container.Dump(pidfd[0], streams)
	if err != nil {
		k.obstacle = err // the next server would be the same
		return err
	}
	k.image, k.name = image, name
	reply := warm.Reply{Dumped: true}
	if k.vault != nil {
		reply.Remark = k.share(before)
	}
	_ = conn.Send(reply)
	return nil
}

// share stores the snapshot for other replicas, or says why not.
func (k *keeper) share(before listing) (remark string) {
	if path := before.difference(listFiles(k.container)); path != "" {
		return fmt.Sprintf("other replicas cannot use the snapshot, as they would lack the change that this one has made to %.200q", path)
	} else if err := k.vault.Put(k.name, k.image.Dir()); err != nil {
		return "the snapshot cannot be stored for other replicas: " + err.Error()
	}
	return ""
}
