package testimony

import (
	"strings"
	"sync"

	"github.com/reprise-faas/reprise/internal/syscalls"
)

// Numbers is more than the number of any system call.
const Numbers = 1 << 10

// The stub makes the first of these itself, and answers the second without the kernel. So a log and the
// kernel need not agree on them. The lists are part of the format.
const (
	stubsOwn = `access brk clock_gettime clone close close_range execve execveat exit exit_group faccessat2 fcntl
		fgetxattr fstat futex getegid geteuid getpid getppid getrandom getrlimit gettid kill lseek madvise mincore mmap
		mprotect mremap munmap nanosleep newfstatat open poll prctl pread64 read readlink rt_sigaction rt_sigpending
		rt_sigprocmask rt_sigreturn rt_tgsigqueueinfo sched_getaffinity sched_setscheduler sched_yield set_robust_list
		set_tid_address setrlimit shmctl shmdt sigaltstack socket stat statx tgkill timer_create timer_delete
		timer_settime tkill wait4`
	emulated = `fork vfork getcpu gettimeofday time readlinkat restart_syscall rt_sigtimedwait`

	privileged = `setuid setgid setreuid setregid setresuid setresgid setgroups capset chroot pivot_root unshare setns
		mount umount2 move_mount fsopen ptrace process_vm_writev bpf init_module finit_module`
)

func named(lists ...string) (set [Numbers]bool) {
	names := map[string]bool{}
	for name := range strings.FieldsSeq(strings.Join(lists, " ")) {
		names[name] = true
	}
	for number := range set {
		set[number] = names[syscalls.Name(uint32(number))]
	}
	return set
}

var (
	uncounted  = sync.OnceValue(func() *[Numbers]bool { return new(named(stubsOwn, emulated)) })
	privileges = sync.OnceValue(func() *[Numbers]bool { return new(named(privileged)) })
)

// Counts reports whether a system call goes into a Tally when it succeeds. The stub's talk with its
// supervisor never does.
func Counts(number uint32) bool { return number < Numbers && !uncounted()[number] }

// IsPrivileged reports whether a system call changes or uses a privilege.
func IsPrivileged(number uint32) bool { return number < Numbers && privileges()[number] }

// A Code stands for a system call and the low bits of its result.
type Code uint32

// CodeOf returns that of a call which has succeeded.
func CodeOf(number uint32, result int64) Code { return Code(number + uint32(result)*Numbers) }

// Number returns the call's.
func (c Code) Number() uint32 { return uint32(c) % Numbers }

// Result returns the call's, if that was below four million.
func (c Code) Result() int64 { return int64(c / Numbers) }

// A Tally sums up the calls that one thread made within a few milliseconds. If two differ by one call,
// the sums say which that is, and the hashes where it was.
type Tally struct {
	Count     uint32
	Sum, Hash Code
}

// Add is what the kernel does for each call.
func (t *Tally) Add(key uint32, c Code) {
	t.Count, t.Sum, t.Hash = t.Count+1, t.Sum+c, t.Hash*Code(key)+c
}

// TallyOf returns that of a run of calls.
func TallyOf(key uint32, codes []Code) (t Tally) {
	for _, c := range codes {
		t.Add(key, c)
	}
	return t
}

// Missing finds the one call that a run lacks in order to have this tally, and the index before which it belongs.
func (t Tally) Missing(key uint32, codes []Code) (missing Code, index int, ok bool) {
	known := TallyOf(key, codes)
	if missing = t.Sum - known.Sum; t.Count != known.Count+1 {
		return 0, 0, false
	}
	// The call moves from the end to the front. Passing another swaps their two weights.
	hash, weight := known.Hash*Code(key)+missing, Code(1)
	for index = len(codes); hash != t.Hash && index > 0; index, weight = index-1, weight*Code(key) {
		hash += (missing - codes[index-1]) * (weight*Code(key) - weight)
	}
	return missing, index, hash == t.Hash
}
