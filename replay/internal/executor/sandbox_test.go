//go:build linux && amd64

package executor

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
)

const (
	reserved, reservedSize = 1 << 44, 128 << 20

	// One mapping holds a guest's code, data and stack.
	codeAt, dataAt, stackAt = 0x400000, 0x401000, 0x402000

	rax, rcx, rdx, rsp, rsi, rdi, r8, r9, r10, r11, r15, rip = 0, 1, 2, 4, 6, 7, 8, 9, 10, 11, 15, 16
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startGuest returns the only executor of a new sandbox, with data at dataAt.
func startGuest(t *testing.T, c Config, data []byte) *Executor {
	t.Helper()
	for _, f := range []**os.File{&c.Files, &c.Shared} {
		var err error
		*f, err = memfile.New("test", pageSize)
		must(t, err)
		t.Cleanup(func() { (*f).Close() })
	}
	c.MaxMemory = 64 << 20
	s, err := NewSandbox(c)
	must(t, err)
	t.Cleanup(s.Close)
	e, err := s.Start(reserved, reservedSize)
	must(t, err)
	t.Cleanup(e.Close)
	e.Map(codeAt, stackAt-codeAt, protections, Anonymous, 0)
	e.Write(dataAt, data)
	e.SelectThread(0)
	e.SetRegisters(1<<rsp|1<<rip, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, stackAt), codeAt))
	must(t, e.Sync())
	return e
}

func load(register int, value uint64) []byte {
	return binary.LittleEndian.AppendUint64([]byte{0x48 | byte(register>>3), 0xb8 | byte(register&7)}, value) // movabs
}

func loadCall(number uint64, args ...uint64) []byte {
	code := load(rax, number)
	for i, arg := range args {
		code = append(code, load([]int{rdi, rsi, rdx, r10, r8, r9}[i], arg)...)
	}
	return code
}

// ownCall makes a system call as a program does.
func ownCall(number uint64, args ...uint64) []byte {
	return append(loadCall(number, args...), 0x0f, 0x05)
}

// borrowedCall makes one with the executor's instruction, from which the filter does not trap it.
func borrowedCall(number uint64, args ...uint64) []byte {
	site := reserved + uint64(bytes.Index(image, []byte{0x0f, 0x05, 0xc3}))                    // syscall; ret
	return slices.Concat(loadCall(number, args...), load(r15, site), []byte{0x41, 0xff, 0xd7}) // call *%r15
}

// run ends the code with an illegal instruction, and expects no arrival at all. So a guest that
// survives gives a Failure with its registers.
func (e *Executor) run(code ...[]byte) error {
	e.Write(codeAt, append(slices.Concat(code...), 0x0f, 0x0b))
	e.Run(0, 0, 0)
	return e.Sync()
}

func wantArrival(t *testing.T, err error, arrival uint64) [registers]uint64 {
	t.Helper()
	f, ok := errors.AsType[*Failure](err)
	if !ok || f.Arrival != arrival {
		t.Fatalf("got %#v, want arrival %d", err, arrival)
	}
	return f.Registers
}

func wantKilled(t *testing.T, e *Executor, code ...[]byte) {
	t.Helper()
	if err := e.run(code...); !errors.Is(err, ErrGone) {
		t.Fatalf("got %#v", err)
	}
	var info unix.Siginfo
	must(t, unix.Waitid(unix.P_PID, e.sandbox.group, &info, unix.WEXITED|unix.WNOWAIT, nil))
	const statusOffset = 24
	if signal := *(*int32)(unsafe.Add(unsafe.Pointer(&info), statusOffset)); signal != int32(unix.SIGSYS) {
		t.Errorf("it ended with %d, not by the filter", signal)
	}
}

// This shows that the tests below do reach the kernel.
func TestBorrowedCallWithinTheRules(t *testing.T) {
	err := startGuest(t, Config{}, nil).run(borrowedCall(unix.SYS_MUNMAP, 1, 1))
	if got := wantArrival(t, err, uint64(unix.SIGILL))[rax]; unix.Errno(-got) != unix.EINVAL {
		t.Errorf("the call returned %#x", got)
	}
}

func TestGuestCannotOpen(t *testing.T) {
	// Any user could empty this file, so only the filter protects it.
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, errors.Join(os.WriteFile(path, []byte("intact"), 0o600), os.Chmod(path, 0o666),
		os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	const flags = unix.O_WRONLY | unix.O_TRUNC

	wantArrival(t, startGuest(t, Config{}, []byte(path)).run(ownCall(unix.SYS_OPEN, dataAt, flags)), ArrivalCall)
	wantKilled(t, startGuest(t, Config{}, []byte(path)), borrowedCall(unix.SYS_OPEN, dataAt, flags))
	wantKilled(t, startGuest(t, Config{AllowFork: true}, []byte(path)), borrowedCall(unix.SYS_OPENAT, 0, dataAt, flags))
	if content, err := os.ReadFile(path); err != nil || string(content) != "intact" {
		t.Errorf("the file holds %q, %v", content, err)
	}
}

func TestGuestCannotConnect(t *testing.T) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port
	address := []byte{unix.AF_INET, 0, byte(port >> 8), byte(port), 127, 0, 0, 1}
	wantKilled(t, startGuest(t, Config{}, address),
		borrowedCall(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0),
		borrowedCall(unix.SYS_CONNECT, sharedFD+1, dataAt, unix.SizeofSockaddrInet4))

	ours, err := net.Dial("tcp4", listener.Addr().String())
	must(t, err)
	defer ours.Close()
	first, err := listener.Accept()
	must(t, err)
	defer first.Close()
	if first.RemoteAddr().String() != ours.LocalAddr().String() {
		t.Errorf("%v connected before the test did", first.RemoteAddr())
	}
}

func TestGuestCannotKill(t *testing.T) {
	victim := startGuest(t, Config{}, nil) // of the same user
	wantKilled(t, startGuest(t, Config{}, nil), borrowedCall(unix.SYS_KILL, uint64(victim.sandbox.group), uint64(unix.SIGKILL)))
	must(t, victim.Sync())
}

func TestOtherCallsOutsideTheRules(t *testing.T) {
	const fork, x32 = unix.CLONE_PARENT | uint64(unix.SIGCHLD), 1 << 30
	for name, c := range map[string]struct {
		allowFork bool
		code      []byte
	}{
		"fork of a lone process":  {false, borrowedCall(unix.SYS_CLONE, fork)},
		"fork of its own child":   {true, borrowedCall(unix.SYS_CLONE, uint64(unix.SIGCHLD))},
		"shared address space":    {true, borrowedCall(unix.SYS_CLONE, fork|unix.CLONE_VM)},
		"leaving the group":       {true, borrowedCall(unix.SYS_SETPGID, 0, 0)},
		"outliving the replayer":  {true, borrowedCall(unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, 0)},
		"writing the files":       {true, borrowedCall(unix.SYS_WRITE, filesFD, dataAt, 1)},
		"sharing the files":       {true, borrowedCall(unix.SYS_MMAP, dataAt, 1, 0, unix.MAP_SHARED|unix.MAP_FIXED, filesFD, 0)},
		"memory that is not seen": {true, borrowedCall(unix.SYS_MMAP, dataAt, 1, 0, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_ANONYMOUS, sharedFD, 0)},
		"the x32 numbers":         {true, borrowedCall(x32|unix.SYS_MUNMAP, 1, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			e := startGuest(t, Config{AllowFork: c.allowFork}, nil)
			wantKilled(t, e, c.code)
			if members := e.sandbox.watcher.members(); len(members) != 1 {
				t.Errorf("the sandbox holds %v", members)
			}
		})
	}
}

func TestExecutorHasNothing(t *testing.T) {
	inheritable, err := unix.Open(t.TempDir(), unix.O_RDONLY, 0)
	must(t, err)
	defer unix.Close(inheritable)
	dir := fmt.Sprint("/proc/", startGuest(t, Config{}, nil).sandbox.group)
	text, err := os.ReadFile(dir + "/status")
	must(t, err)
	status := map[string][]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.Fields(value)
	}
	const none = "0000000000000000"
	for name, want := range map[string]string{
		"CapInh": none, "CapPrm": none, "CapEff": none, "CapAmb": none, "NoNewPrivs": "1", "Seccomp": "2",
	} {
		if !slices.Equal(status[name], []string{want}) {
			t.Errorf("%s is %v", name, status[name])
		}
	}
	if os.Geteuid() == 0 && slices.Contains(slices.Concat(status["Gid"], status["Groups"]), "0") ||
		len(status["Uid"]) != 4 || slices.Contains(status["Uid"], "0") {
		t.Errorf("its users are %v, and its groups %v and %v", status["Uid"], status["Gid"], status["Groups"])
	}
	if open, err := os.ReadDir(dir + "/fd"); err != nil || len(open) != sharedFD+1 {
		t.Errorf("its descriptors are %v, %v", open, err)
	}
}

func TestOwnCallArrives(t *testing.T) {
	e, code := startGuest(t, Config{}, nil), ownCall(unix.SYS_EXIT_GROUP, 3)
	next := codeAt + uint64(len(code))
	want := [rip + 1]uint64{rax: unix.SYS_EXIT_GROUP, rdi: 3, rsp: stackAt, rcx: next, r11: 0x202, rip: next}
	e.Write(codeAt, code)
	e.Run(ArrivalCall, crc32.Checksum(bytesOf(&want), crc32.MakeTable(crc32.Castagnoli)), 0)
	must(t, e.Sync())
}

func TestGuestThatWaitsForCommandsIsEnded(t *testing.T) {
	t.Parallel()
	// It asks for more than will ever be sent.
	message := struct {
		name, nameSize, buffers, count, control, controlSize, flags uint64
		base, size                                                  uint64
	}{buffers: dataAt + 7*8, count: 1, base: dataAt + 1024, size: 1024}
	e := startGuest(t, Config{}, bytesOf(&message))
	err := e.run(borrowedCall(unix.SYS_RECVMSG, channelFD, dataAt, unix.MSG_WAITALL))
	if limit, ok := errors.AsType[*LimitError](err); !ok || *limit != (LimitError{}) {
		t.Errorf("got %#v", err)
	}
}

func TestSlowReaderOfOutputIsNoStandstill(t *testing.T) {
	t.Parallel()
	r, w := io.Pipe()
	e := startGuest(t, Config{Streams: map[uint64]io.Writer{1: w}}, []byte("ab"))
	e.Print(1, dataAt, 2)
	go func() {
		defer r.Close()
		_, _ = r.Read(make([]byte, 1))
		for range 2 * maxStalls { // the writer is held up for as many checks
			if verdict := e.sandbox.watcher.check(); verdict != nil {
				r.CloseWithError(verdict)
			}
		}
		_, _ = r.Read(make([]byte, 1))
	}()
	must(t, e.Sync())
}

// The watcher holds even if the guest defeats the timer inside the executor.
func TestCPUTimeIsBounded(t *testing.T) {
	e := startGuest(t, Config{}, nil)
	e.sandbox.watcher.allowed.Store(int64(100*time.Millisecond - baseTime))
	err := e.run([]byte{0xeb, 0xfe}) // jmp to itself
	if limit, ok := errors.AsType[*LimitError](err); !ok || limit.Time < 100*time.Millisecond {
		t.Errorf("got %#v", err)
	}
}

func TestForgedReportsAreHarmless(t *testing.T) {
	for name, r := range map[string]report{
		"too long":     {Kind: reportOutput, Length: 1<<32 - 1},
		"unknown kind": {Kind: 99},
		"no registers": {Kind: reportArrival, Value: 1 << 63},
	} {
		err := startGuest(t, Config{}, bytesOf(&r)).run(borrowedCall(unix.SYS_WRITE, channelFD, dataAt, uint64(unsafe.Sizeof(r))))
		if f, ok := errors.AsType[*Failure](err); !errors.Is(err, ErrGone) && (!ok || f.Registers[rip] != 0) {
			t.Errorf("%s: got %#v", name, err)
		}
	}
}
