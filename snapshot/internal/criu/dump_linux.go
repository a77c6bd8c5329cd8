package criu

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	gocriu "github.com/checkpoint-restore/go-criu/v7"
	"github.com/checkpoint-restore/go-criu/v7/rpc"
	"golang.org/x/sys/unix"
)

const (
	maxMemory    = 1 << 30
	pidNamespace = "container"
	dumpSeconds  = 30
)

// Dump takes a snapshot of the process of a pidfd, which has stopped itself and is left so. Streams are
// the descriptors that it was started with.
func (c *Container) Dump(pidfd int, streams []int) (*Image, error) {
	pid := lastNumber(fmt.Sprintf("/proc/self/fdinfo/%d", pidfd), "Pid:")
	if err := c.admit(pid); err != nil {
		return nil, err
	}
	d := details{Pid: lastNumber(proc(pid, "status"), "NSpid:")}
	for i, fd := range streams {
		d.Streams[i], _ = os.Readlink(proc(os.Getpid(), "fd", strconv.Itoa(fd)))
	}
	options, err := c.dumpOptions(pid)
	if err != nil {
		return nil, err
	}
	image, err := NewImage()
	if err != nil {
		return nil, err
	}
	err = c.run(image, options, func(process *gocriu.Criu) error { return process.Dump(options, nil) }, c.shareUser(pid)...)
	if err == nil {
		text, _ := json.Marshal(d)
		err = errors.Join(image.disownMounts(d.Pid), os.WriteFile(filepath.Join(image.Dir(), detailsName), text, 0o600))
	}
	if err != nil {
		image.Close()
		return nil, err
	}
	return image, nil
}

// admit checks a process that the tenant has named.
func (c *Container) admit(pid int) error {
	for kind := range c.namespaces {
		if pid <= 0 || pid == c.first || !c.shares(pid, kind) {
			return errors.New("the server has ended, or has namespaces of its own")
		}
	}
	// CRIU would dump them too, and they are not frozen.
	lists, _ := filepath.Glob(proc(pid, "task", "*", "children"))
	for _, list := range lists {
		if children, _ := os.ReadFile(list); len(children) > 0 {
			return errors.New("the server has started other processes")
		}
	}
	status := proc(pid, "status")
	if size := lastNumber(status, "RssAnon:") + lastNumber(status, "RssShmem:") + lastNumber(status, "VmSwap:"); size<<10 > maxMemory {
		return fmt.Errorf("the server has %d MiB of memory, and the limit is %d", size>>10, maxMemory>>20)
	}
	return nil
}

// shareUser is for a root without CAP_SYS_RESOURCE, as in some VMs and containers. It may read a process's
// limits only if its real user is that process's, so CRIU is started with that, and is root in effect.
func (c *Container) shareUser(pid int) (steps []func() error) {
	if unix.Prlimit(pid, unix.RLIMIT_CPU, nil, new(unix.Rlimit)) != unix.EPERM {
		return nil
	}
	// It cannot examine the kernel that way, so it has to have done so before. If it has not, the dump says so.
	_ = c.ask(func(process *gocriu.Criu) error {
		_, err := process.FeatureCheck(&rpc.CriuFeatures{MemTrack: new(true)})
		return err
	})
	setReal := func(call uintptr, key string) func() error {
		return func() error {
			const unchanged = ^uintptr(0)
			if _, _, errno := unix.RawSyscall(call, uintptr(lastNumber(proc(pid, "status"), key)), unchanged, unchanged); errno != 0 {
				return fmt.Errorf("cannot start CRIU as the server's user: %w", errno)
			}
			return nil
		}
	}
	return []func() error{setReal(unix.SYS_SETRESGID, "Gid:"), setReal(unix.SYS_SETRESUID, "Uid:")}
}

func (c *Container) dumpOptions(pid int) (*rpc.CriuOpts, error) {
	var namespace unix.Stat_t
	mounts, err := os.ReadFile(proc(pid, "mountinfo"))
	if err := errors.Join(err, unix.Fstat(int(c.namespaces["pid"].Fd()), &namespace)); err != nil {
		return nil, err
	}
	options := &rpc.CriuOpts{
		Pid: new(int32(pid)), LeaveRunning: new(true), Timeout: new(uint32(dumpSeconds)),
		TcpSkipInFlight: new(true), // those callers stay with the original
		ExtSharing:      new(true), ExtMasters: new(true),
		External: []string{fmt.Sprintf("pid[%d]:%s", namespace.Ino, pidNamespace)},
	}
	for _, m := range parseMounts(string(mounts)) {
		if m.Path != "/" {
			options.ExtMnt = append(options.ExtMnt, &rpc.ExtMountMap{Key: &m.Path, Val: &m.Path})
		}
	}
	return options, nil
}

// A Mount is one of the container's.
type Mount struct {
	Path, Type string
	Writable   bool
}

// Mounts lists them.
func (c *Container) Mounts() ([]Mount, error) {
	text, err := os.ReadFile(proc(c.first, "mountinfo"))
	return parseMounts(string(text)), err
}

var escape = regexp.MustCompile(`\\[0-3][0-7][0-7]`)

func parseMounts(mountinfo string) (mounts []Mount) {
	const pathField, optionsField = 4, 5
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		if fields := strings.Split(before, " "); len(fields) > optionsField {
			kind, _, _ := strings.Cut(after, " ")
			path := escape.ReplaceAllStringFunc(fields[pathField], func(octal string) string {
				b, _ := strconv.ParseUint(octal[1:], 8, 8)
				return string([]byte{byte(b)})
			})
			mounts = append(mounts, Mount{path, kind, strings.HasPrefix(fields[optionsField], "rw")})
		}
	}
	return mounts
}

// lastNumber returns that of the line with a key, in one of the kernel's files, or 0.
func lastNumber(path, key string) (number int) {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+key)
	line, _, _ := strings.Cut(rest, "\n")
	for field := range strings.FieldsSeq(line) {
		if n, err := strconv.Atoi(field); err == nil {
			number = n
		}
	}
	return number
}
