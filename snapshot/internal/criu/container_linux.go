package criu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Container is where processes are dumped and restored, one at a time.
type Container struct {
	program, cacheDir string
	first             int // its first process
	namespaces        map[string]*os.File
	// copyMounts is the copies' own view of the container's mounts, once there has been a copy.
	copyMounts *os.File
}

var kinds = []string{"net", "ipc", "uts", "cgroup", "pid", "mnt", "user", "time"}

// Open takes the program that Find has returned, a folder in memory for it, and the container's first process.
func Open(program, cacheDir string, first int) (*Container, error) {
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return nil, err
	}
	c := &Container{program: program, cacheDir: cacheDir, first: first, namespaces: map[string]*os.File{}}
	for _, kind := range kinds {
		f, err := os.Open(proc(first, "ns", kind))
		if err == nil {
			c.namespaces[kind] = f
		} else if kind != "time" {
			return nil, err
		}
	}
	if !c.shares(os.Getpid(), "user") || c.shares(os.Getpid(), "pid") {
		return nil, errors.New("snapshots need a container with a PID namespace of its own, and no user namespace")
	}
	return c, nil
}

// Root is a path to the container's files.
func (c *Container) Root() string { return proc(c.first, "root") }

func proc(pid int, names ...string) string {
	return filepath.Join("/proc", strconv.Itoa(pid), filepath.Join(names...))
}

func (c *Container) shares(pid int, kind string) bool {
	own, ownErr := c.namespaces[kind].Stat()
	other, err := os.Stat(proc(pid, "ns", kind))
	return ownErr == nil && err == nil && os.SameFile(own, other)
}

// onDoomedThread calls f on a thread that ends with it, since namespaces are each thread's own.
func onDoomedThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		if runtime.LockOSThread(); unix.Gettid() == unix.Getpid() { // which cannot end
			defer runtime.UnlockOSThread()
			result <- onDoomedThread(f)
		} else {
			result <- f()
		}
	}()
	return <-result
}

func enter(namespace *os.File) error {
	return os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), 0))
}

// enterShared is for starting CRIU, which neither dumps nor rebuilds the namespaces that it is in.
func (c *Container) enterShared() error {
	for _, kind := range []string{"net", "ipc", "uts", "cgroup"} {
		if err := enter(c.namespaces[kind]); err != nil {
			return err
		}
	}
	return nil
}

// followLinks switches symbolic links on or off for the copies. CRIU opens their files as root, by paths
// that have no link in them, unless the tenant has put one there to lead it out through /proc.
func (c *Container) followLinks(follow bool) error {
	on, everywhere := unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_NOSYMFOLLOW}, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSYMFOLLOW}
	if follow {
		everywhere = on
	}
	return onDoomedThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		} else if err := c.enterCopyMounts(); err != nil {
			return err
		}
		// CRIU needs those of /proc itself, where a tenant can make none.
		err := cmp.Or(unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, &everywhere), unix.MountSetattr(unix.AT_FDCWD, "/proc", 0, &on))
		return os.NewSyscallError("mount_setattr", err)
	})
}

func (c *Container) enterCopyMounts() error {
	if c.copyMounts != nil {
		return enter(c.copyMounts)
	}
	thread, err := os.Open("/proc/thread-self") // which the container's /proc does not have
	if err != nil {
		return err
	}
	defer thread.Close()
	if err := enter(c.namespaces["mnt"]); err != nil {
		return err
	} else if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	fd, err := unix.Openat(int(thread.Fd()), "ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		c.copyMounts = os.NewFile(uintptr(fd), "mounts")
	}
	return os.NewSyscallError("openat", err)
}

// adopt puts a process under the container's limits.
func (c *Container) adopt(pid int) error {
	memberships, err := os.ReadFile(proc(c.first, "cgroup"))
	own, _ := os.ReadFile(proc(pid, "cgroup"))
	for line := range strings.Lines(string(memberships)) {
		if dir := cgroupFolder(strings.TrimSpace(line)); dir != "" && !strings.Contains("\n"+string(own), "\n"+line) {
			err = cmp.Or(err, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0))
		}
	}
	if err != nil {
		return fmt.Errorf("the copy cannot join the container's cgroup: %w", err)
	}
	return nil
}

// cgroupFolder takes a line such as "4:cpu,cpuacct:/path".
func cgroupFolder(membership string) string {
	const root = "/sys/fs/cgroup"
	fields := strings.SplitN(membership, ":", 3)
	if len(fields) < 3 {
		return ""
	}
	hierarchy := strings.TrimPrefix(fields[1], "name=")
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); hierarchy == "" && err != nil {
		hierarchy = "unified"
	}
	return filepath.Join(root, hierarchy, fields[2])
}
