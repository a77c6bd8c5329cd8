package syscalls

import (
	"bytes"
	"encoding/binary"
	"math"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

const (
	slotSize = 1024
	canary   = 0xa5
)

// A liveCaller makes real calls whose pointers lead to slots full of canaries,
// and fails the test if the kernel writes a byte that the table does not cover.
type liveCaller struct {
	t     *testing.T
	slots []byte // one per argument
}

// call takes each argument as an int, or as a string with which to begin a slot.
func (l liveCaller) call(name string, args ...any) int {
	l.t.Helper()
	base := uint64(uintptr(unsafe.Pointer(&l.slots[0])))
	copy(l.slots, bytes.Repeat([]byte{canary}, len(l.slots)))
	c := Call{Number: numberOf(l.t, name), Returned: true}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			c.Args[i] = uint64(arg)
		case string:
			copy(l.slots[i*slotSize:], arg)
			c.Args[i] = base + uint64(i*slotSize)
		}
	}
	before := slices.Clone(l.slots)
	c.Before = func(addr uint64) []byte { return before[addr-base:] }
	c.After = func(addr uint64) []byte { return l.slots[addr-base:] }

	a := c.Args
	result, _, errno := unix.Syscall6(uintptr(c.Number), uintptr(a[0]), uintptr(a[1]), uintptr(a[2]), uintptr(a[3]), uintptr(a[4]), uintptr(a[5]))
	if errno != 0 {
		l.t.Fatalf("%s: %v", name, errno)
	}
	c.Result = int64(result)
	l.t.Log(line(c))

	p := newPrinter(c)
	if len(p.spec.Args) != len(args) {
		l.t.Fatalf("%s has %d arguments in the table, want %d", name, len(p.spec.Args), len(args))
	}
	for i, arg := range p.spec.Args {
		covered := 0
		switch {
		case p.isSocklen(i):
			covered = 4
		case arg.Kind == table.OutBits:
			covered = int(p.extent(i)+7) &^ 7
		case arg.Kind.Writes():
			covered = int(min(p.extent(i), slotSize))
		}
		if from, to := i*slotSize+covered, (i+1)*slotSize; !bytes.Equal(before[from:to], l.slots[from:to]) {
			l.t.Errorf("%s wrote beyond %d bytes of argument %d", line(c), covered, i)
		}
	}
	return int(result)
}

func TestKernelWritesOnlyWhatTheTableCovers(t *testing.T) {
	slots, err := unix.Mmap(-1, 0, 6*slotSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(slots) })
	call := liveCaller{t, slots}.call
	own := func(fd int) int {
		t.Cleanup(func() { _ = unix.Close(fd) })
		return fd
	}
	const out, cwd = "", unix.AT_FDCWD
	dir := t.TempDir()
	path, link := filepath.Join(dir, "file")+"\x00", filepath.Join(dir, "link")+"\x00"
	room := string(binary.LittleEndian.AppendUint32(nil, 128))

	file := own(call("openat", cwd, path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600))
	call("write", file, "some\ttext\n", 10)
	call("pread64", file, out, 100, 0)
	call("fstat", file, out)
	call("newfstatat", cwd, path, out, unix.AT_SYMLINK_NOFOLLOW)
	call("statx", cwd, path, 0, unix.STATX_ALL, out)
	call("fstatfs", file, out)
	call("symlink", "file\x00", link)
	call("readlinkat", cwd, link, out, 100)
	call("getcwd", out, slotSize)
	call("getdents64", own(call("open", dir+"\x00", unix.O_DIRECTORY, 0)), out, slotSize)
	call("fcntl", file, unix.F_OFD_GETLK, words(unix.F_WRLCK, 0, 0, 0))
	call("fcntl", file, unix.F_GETOWN_EX, out)
	call("fcntl", file, unix.F_GETFL)

	terminal := own(call("open", "/dev/ptmx\x00", unix.O_RDWR|unix.O_NOCTTY, 0))
	for _, request := range []int{unix.TCGETS, unix.TCGETS2, unix.TCGETA, unix.TIOCGWINSZ, unix.TIOCGPTN, unix.TIOCOUTQ} {
		call("ioctl", terminal, request, out)
	}

	call("socketpair", unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0, out)
	near, far := own(int(u32(slots, 3*slotSize))), own(int(u32(slots, 3*slotSize+4)))
	call("sendfile", near, file, words(0), 10)
	call("poll", words(unix.POLLIN<<32|uint64(far)), 1, 0)
	call("ppoll", words(unix.POLLIN<<32|uint64(far)), 1, words(1, 0), words(2), 8)
	call("select", far+1, words(1<<far), 0, 0, words(1, 0))
	epoll := own(call("epoll_create1", unix.EPOLL_CLOEXEC))
	call("epoll_ctl", epoll, unix.EPOLL_CTL_ADD, far, words(unix.EPOLLIN, 1))
	call("epoll_wait", epoll, out, 8, 0)
	call("getsockopt", far, unix.SOL_SOCKET, unix.SO_TYPE, out, room)
	call("recvfrom", far, out, 100, unix.MSG_DONTWAIT, out, room)

	socket := own(call("socket", unix.AF_INET, unix.SOCK_DGRAM, 0))
	call("bind", socket, "\x02\x00\x00\x00\x7f\x00\x00\x01"+words(0), 16)
	call("getsockname", socket, out, room)
	call("ioctl", socket, unix.SIOCGIFINDEX, "lo\x00")

	timer := own(call("timerfd_create", unix.CLOCK_MONOTONIC, unix.O_CLOEXEC))
	call("timerfd_settime", timer, 0, words(0, 0, math.MaxInt32, 0), out)
	call("getitimer", 0, out)
	call("gettimeofday", out, out)
	call("clock_getres", unix.CLOCK_BOOTTIME, out)
	call("times", out)

	call("rt_sigaction", int(unix.SIGUSR1), 0, out, 8)
	call("rt_sigprocmask", unix.SIG_BLOCK, 0, out, 8)
	call("rt_sigpending", out, 8)
	call("sigaltstack", 0, out)

	call("uname", out)
	call("sysinfo", out)
	call("getrusage", 0, out)
	call("prlimit64", 0, unix.RLIMIT_STACK, 0, out)
	call("getresuid", out, out, out)
	call("getgroups", slotSize/4, out)
	call("capget", words(unix.LINUX_CAPABILITY_VERSION_3), out)
	call("prctl", unix.PR_GET_NAME, out)
	call("sched_getaffinity", 0, slotSize, out)
	call("sched_getattr", 0, out, 56, 0)
	call("getcpu", out, out, 0)
	call("getrandom", out, 16, unix.GRND_NONBLOCK)
}

func TestNamesAreTheKernels(t *testing.T) {
	for signal := 1; signal < firstRealTimeSignal; signal++ {
		if got, want := SignalName(signal), unix.SignalName(unix.Signal(signal)); got != want {
			t.Errorf("signal %d is %s, want %s", signal, got, want)
		}
	}
	aliases := map[string]string{"EOPNOTSUPP": "ENOTSUP", "EUCLEAN": "EFSCORRUPTED"}
	for errno, e := range errnos {
		if want := unix.ErrnoName(unix.Errno(errno)); e.name != want && aliases[e.name] != want {
			t.Errorf("error %d is %s, want %s", errno, e.name, want)
		}
	}
}
