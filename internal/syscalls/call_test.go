package syscalls

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/syscalls/internal/table"
)

func numberOf(t *testing.T, name string) uint32 {
	t.Helper()
	for number, call := range table.Calls {
		if call.Name == name {
			return uint32(number)
		}
	}
	t.Fatalf("no call is named %s", name)
	return 0
}

func line(c Call) string {
	return fmt.Sprintf("%s(%s) = %s", Name(c.Number), c.Arguments(), c.Outcome())
}

type memory map[uint64]string

func (m memory) at(addr uint64) []byte { return []byte(m[addr]) }

func words(values ...uint64) string {
	b, _ := binary.Append(nil, binary.LittleEndian, values)
	return string(b)
}

func TestPrinting(t *testing.T) {
	const a, b, cwd = 0xa000, 0xb000, 0xffffff9c
	type args = [6]uint64
	long := strings.Repeat("x", 72)
	head := `"` + long[:64] + `"`
	for _, test := range []struct {
		want          string
		args          args
		result        int64
		before, after memory
	}{
		{`read(3, "a\tb\0001\33\377", 99) = 7`, args{3, a, 99}, 7, nil, memory{a: "a\tb\x001\x1b\xff"}},
		{`read(3, ` + head + `..., 99) = 72`, args{3, a, 99}, 72, nil, memory{a: long}},
		{`read(3, "", 99) = 0`, args{3, a, 99}, 0, nil, nil},
		{`read(3, 0xa000, 99) = 5`, args{3, a, 99}, 5, nil, nil},
		{`read(3, 0xa000, 99) = ? ERESTARTSYS (To be restarted if SA_RESTART is set)`, args{3, a, 99}, -512, nil, nil},
		{`write(1, ` + head + `, 64) = 64`, args{1, a, 64}, 64, memory{a: long[:64]}, nil},
		{`write(1, ` + head + `..., 65) = 65`, args{1, a, 65}, 65, memory{a: long[:64]}, nil},
		{`writev(1, ["ab"], 2) = 2`, args{1, a, 2}, 2, memory{a: "ab"}, nil},
		{`writev(1, [` + head + `...], 2) = 72`, args{1, a, 2}, 72, memory{a: long[:64]}, nil},
		{`recvmsg(3, {msg_iov=["ab"], ...}, MSG_PEEK) = 2`, args{3, a, 2}, 2, nil, memory{a: "ab"}},
		{`sendmmsg(3, {msg_iov=["a"], ...}, 2, MSG_NOSIGNAL) = 2`, args{3, a, 2, 0x4000}, 2, memory{a: "a"}, nil},
		{`openat(AT_FDCWD, "` + long + `", O_RDONLY|O_CLOEXEC) = -1 ENOENT (No such file or directory)`,
			args{cwd, a, 0x80000, 0x777}, -2, memory{a: long + "\x00junk"}, nil},
		{`open("", O_WRONLY|O_CREAT|O_SYNC|0x40000000, 0644) = 3`, args{a, 0x40101041, 0o644}, 3, memory{a: "\x00"}, nil},
		{`access(NULL, F_OK) = -1 (errno 4095)`, args{}, -4095, nil, nil},
		{`lseek(3, -2, SEEK_END) = 8`, args{3, math.MaxUint64 - 1, 2}, 8, nil, nil},
		{`fstat(3, {st_mode=S_IFDIR|S_ISVTX|0777, st_size=60, ...}) = 0`,
			args{3, a}, 0, nil, memory{a: words(0, 0, 0, 0o41777, 0, 0, 60) + strings.Repeat("\x00", 88)}},
		{`fstat(3, 0xa000) = 0`, args{3, a}, 0, nil, memory{a: "short"}},
		{`mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE|MAP_ANONYMOUS, -1, 0) = 0x7f0000001000`,
			args{0, 4096, 0, 0x22, math.MaxUint32}, 0x7f0000001000, nil, nil},
		{`mremap(0xa000, 1, 2, MREMAP_MAYMOVE) = 0xb000`, args{a, 1, 2, 1, 77}, b, nil, nil},
		{`clone(CLONE_VM|CLONE_VFORK|SIGCHLD, 0xa000, NULL, NULL, NULL) = 7`, args{0x4111, a}, 7, nil, nil},
		{`futex(0xa000, FUTEX_WAKE_PRIVATE, 1) = 0`, args{a, 0x81, 1, 77}, 0, nil, nil},
		{`futex(0xa000, FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME, 0, NULL, NULL, 0xffffffff) = 0`,
			args{a, 0x189, 0, 0, 0, math.MaxUint64}, 0, nil, nil},
		{`wait4(-1, [{WIFEXITED(s) && WEXITSTATUS(s) == 3}], WNOHANG, NULL) = 7`,
			args{math.MaxUint64, a, 1}, 7, nil, memory{a: "\x00\x03\x00\x00"}},
		{`rt_sigprocmask(SIG_SETMASK, ~[KILL], [INT RT_3], 8) = 0`,
			args{2, a, b, 8}, 0, memory{a: words(^uint64(1 << 8))}, memory{b: words(1<<1 | 1<<34)}},
		{`rt_sigaction(SIGPIPE, {sa_handler=SIG_IGN, sa_mask=[], sa_flags=SA_RESTORER|SA_RESTART, sa_restorer=0xb000}, NULL, 8) = 0`,
			args{13, a, 0, 8}, 0, memory{a: words(1, 0x14000000, b, 0)}, nil},
		{`fcntl(3, F_GETFL) = 0x802 (flags O_RDWR|O_NONBLOCK)`, args{3, 3, 77}, 0x802, nil, nil},
		{`fcntl(3, F_GETFD) = 0`, args{3, 1}, 0, nil, nil},
		{`ioctl(3, FIONREAD, [5]) = 0`, args{3, 0x541b, a}, 0, nil, memory{a: "\x05\x00\x00\x00"}},
		{`ioctl(3, 0x1234, 0xa000) = -1 ENOTTY (Inappropriate ioctl for device)`, args{3, 0x1234, a}, -25, nil, nil},
		{`pipe2([3, 4], O_CLOEXEC) = 0`, args{a, 0x80000}, 0, nil, memory{a: words(4<<32 | 3)}},
		{`socket(AF_INET, SOCK_STREAM|SOCK_CLOEXEC, IPPROTO_TCP) = 3`, args{2, 0x80001, 6}, 3, nil, nil},
		{`setsockopt(3, SOL_TCP, TCP_NODELAY, [1], 4) = 0`, args{3, 6, 1, a, 4}, 0, memory{a: words(1)}, nil},
		{`accept(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("127.0.0.1")}, [16]) = 4`,
			args{3, a, b}, 4, nil, memory{a: "\x02\x00\x00\x50\x7f\x00\x00\x01" + words(0), b: "\x10\x00\x00\x00"}},
		{`connect(3, {sa_family=AF_INET6, sin6_port=htons(80), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "::1", &sin6_addr), sin6_scope_id=0}, 28) = 0`,
			args{3, a, 28}, 0, memory{a: words(0x5000000a, 0, 1<<56, 0)}, nil},
		{`bind(3, {sa_family=AF_UNIX, sun_path=@"a\0b"}, 6) = 0`, args{3, a, 6}, 0, memory{a: "\x01\x00\x00a\x00bc"}, nil},
		{`poll([{fd=3, events=POLLIN}, {fd=4, events=POLLOUT}], 2, -1) = 1 ([{fd=4, revents=POLLOUT}])`,
			args{a, 2, math.MaxUint32}, 1, nil, memory{a: words(1<<32|3, 4<<48|4<<32|4)}},
		{`poll(NULL, 0, 5) = 0 (Timeout)`, args{0, 0, 5}, 0, nil, nil},
		{`select(5, [3 4], NULL, NULL, 0xb000) = 1 (in [4], left {tv_sec=1, tv_usec=2})`,
			args{5, a, 0, 0, b}, 1, memory{a: words(0x18)}, memory{a: words(0x10), b: words(1, 2)}},
		{`epoll_wait(3, [{events=EPOLLIN|EPOLLHUP, data={u32=9, u64=9}}], 8, 0) = 1`,
			args{3, a, 8}, 1, nil, memory{a: words(9<<32|0x11, 0)}},
		{`epoll_wait(3, [], 8, 0) = 0`, args{3, a, 8}, 0, nil, nil},
		{`clock_gettime(CLOCK_MONOTONIC, {tv_sec=1, tv_nsec=2}) = 0`, args{1, a}, 0, nil, memory{a: words(1, 2)}},
	} {
		name, _, _ := strings.Cut(test.want, "(")
		call := Call{numberOf(t, name), test.args, test.result, true, test.before.at, test.after.at}
		if got := line(call); got != test.want {
			t.Errorf("\n got %s\nwant %s", got, test.want)
		}
	}
}

func TestUnknownCall(t *testing.T) {
	for _, number := range []uint32{400, 999, math.MaxUint32} {
		want := fmt.Sprintf("syscall_%d(0x1, 0, 0, 0, 0, 0) = ?", number)
		if got := line(Call{Number: number, Args: [6]uint64{1}}); got != want || Arity(number) != 6 {
			t.Errorf("got %s with arity %d, want %s with arity 6", got, Arity(number), want)
		}
	}
}

func TestSignalName(t *testing.T) {
	for signal, want := range map[int]string{
		-1: "-1", 0: "0", 1: "SIGHUP", 11: "SIGSEGV", 31: "SIGSYS", 32: "SIGRTMIN", 35: "SIGRT_3", 64: "SIGRT_32", 65: "65",
	} {
		if got := SignalName(signal); got != want {
			t.Errorf("SignalName(%d) = %s, want %s", signal, got, want)
		}
	}
}

func TestQuotingLosesNothing(t *testing.T) {
	// Go reads C's escapes, except that it insists on three octal digits.
	padOctal := func(s string) string {
		return escape.ReplaceAllStringFunc(s, func(e string) string {
			if n, err := strconv.ParseUint(e[1:], 8, 8); err == nil {
				return fmt.Sprintf(`\%03o`, n)
			}
			return e
		})
	}
	texts := rapid.SliceOf(rapid.OneOf(rapid.Byte(), rapid.ByteRange('0', '9')))
	for seed := range 500 {
		text := texts.Example(seed)
		if got, err := strconv.Unquote(padOctal(quote(text))); err != nil || got != string(text) {
			t.Fatalf("%q was quoted as %s, which reads as %q, %v", text, quote(text), got, err)
		}
	}
}

var escape = regexp.MustCompile(`\\([0-7]{1,3}|.)`)

func checkPrintable(t *testing.T, c Call, data []byte) {
	t.Helper()
	c.Before = func(uint64) []byte { return slices.Clip(data) }
	c.After = c.Before
	if text := line(c); strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		t.Fatalf("%q is not printable ASCII", text)
	}
}

// A fuzzer is slow to guess selectors, so this visits every row with memory of
// every length around that of its structures.
func TestEveryRowSurvivesShortMemory(t *testing.T) {
	data := bytes.Repeat([]byte{0x1b}, 400)
	check := func(c Call, spec table.Spec) {
		for _, arg := range spec.Args {
			for _, length := range []int{0, 1, 3, max(int(arg.Size), 1) - 1, int(arg.Size), len(data)} {
				checkPrintable(t, c, data[:length])
			}
		}
	}
	for number, spec := range table.Calls {
		for _, v := range []uint64{0, 1, 40, 1 << 32, math.MaxUint64} {
			c := Call{Number: uint32(number), Args: [6]uint64{v, v, v, v, v, v}, Result: int64(v), Returned: true}
			check(c, spec)
			for selector, variant := range spec.Variants {
				c.Args[spec.Operand] = uint64(selector)
				check(c, variant)
			}
		}
	}
}

func FuzzCall(f *testing.F) {
	for number, spec := range table.Calls {
		if slices.ContainsFunc(spec.Args, func(a table.Arg) bool { return a.Kind.Counted() }) {
			f.Add(uint16(number), uint64(3), uint64(16), uint64(28), uint64(8), uint64(8), uint64(8), int64(1), true, []byte(words(10, 1, 2, 3)))
		}
	}
	f.Fuzz(func(t *testing.T, number uint16, a0, a1, a2, a3, a4, a5 uint64, result int64, returned bool, data []byte) {
		args := [6]uint64{a0, a1, a2, a3, a4, a5}
		checkPrintable(t, Call{Number: uint32(number % 512), Args: args, Result: result, Returned: returned}, data)
	})
}
