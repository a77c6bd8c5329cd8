// Package namespace runs functions inside the kernel's namespaces, which are each thread's own.
package namespace

import (
	"cmp"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const ownNetwork = "/proc/thread-self/ns/net"

// A Network is an open network namespace, which lasts until it is closed.
type Network struct{ *os.File }

// OpenNetwork opens one by its file.
func OpenNetwork(path string) (Network, error) {
	f, err := os.Open(path)
	return Network{f}, err
}

// NewNetwork makes one that has no name, and so cannot outlive this process.
func NewNetwork() (n Network, err error) {
	err = onOwnThread(func() (reusable bool, err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return true, os.NewSyscallError("unshare", err)
		}
		n, err = OpenNetwork(ownNetwork)
		return false, err
	})
	return n, err
}

// Do calls f. The sockets that f makes and the programs that it starts are in the namespace, but not
// those of other goroutines.
func (n Network) Do(f func() error) error {
	return onOwnThread(func() (reusable bool, err error) {
		own, err := OpenNetwork(ownNetwork)
		if err != nil {
			return true, err
		}
		defer own.Close()
		if err := n.enter(); err != nil {
			return true, err
		}
		err = f()
		return own.enter() == nil, err
	})
}

func (n Network) enter() (err error) {
	raw, rawErr := n.SyscallConn()
	if rawErr == nil {
		rawErr = raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	}
	return cmp.Or(rawErr, os.NewSyscallError("setns", err))
}

// WithPrivateMounts calls f, whose mounts nothing else sees and no crash leaves behind.
func WithPrivateMounts(f func() error) error {
	return onOwnThread(func() (reusable bool, err error) {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return true, os.NewSyscallError("unshare", err)
		} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return false, os.NewSyscallError("mount", err)
		}
		return false, f()
	})
}

// onOwnThread ends the thread unless it is reusable. It never takes the main one, which cannot end and
// stands for the whole process in /proc.
func onOwnThread(f func() (reusable bool, err error)) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		reusable, err := true, error(nil)
		if unix.Gettid() == unix.Getpid() {
			err = onOwnThread(f)
		} else {
			reusable, err = f()
		}
		if result <- err; reusable {
			runtime.UnlockOSThread()
		}
	}()
	return <-result
}
