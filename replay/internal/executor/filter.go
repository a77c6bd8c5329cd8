//go:build linux && amd64

package executor

import "golang.org/x/sys/unix"

// Offsets in struct seccomp_data.
const (
	dataNumber  = 0
	dataArch    = 4
	dataAddress = 8
	dataArgs    = 16
)

const privateMapping = unix.MAP_PRIVATE | unix.MAP_FIXED | unix.MAP_NORESERVE

// A rule allows a call if the low halves of some arguments have the given values.
type rule struct {
	number uint32
	args   map[int]int
}

// rules are all that an executor can do, and so all that a guest can do by jumping into it. Shared
// anonymous memory is not among it, because the watcher would not see all of that.
var rules = []rule{
	{unix.SYS_RECVMSG, map[int]int{0: channelFD}},
	{unix.SYS_WRITE, map[int]int{0: channelFD}},
	{unix.SYS_PREAD64, map[int]int{0: filesFD}},
	{unix.SYS_PREAD64, map[int]int{0: sharedFD}},
	{unix.SYS_PWRITE64, map[int]int{0: sharedFD}},
	{unix.SYS_MMAP, map[int]int{3: privateMapping | unix.MAP_ANONYMOUS}},
	{unix.SYS_MMAP, map[int]int{3: privateMapping, 4: filesFD}},
	{unix.SYS_MMAP, map[int]int{3: privateMapping, 4: sharedFD}},
	{unix.SYS_MMAP, map[int]int{3: unix.MAP_SHARED | unix.MAP_FIXED, 4: sharedFD}},
	{unix.SYS_MUNMAP, nil},
	{unix.SYS_MPROTECT, nil},
	{unix.SYS_MREMAP, nil},
	{unix.SYS_MADVISE, map[int]int{2: unix.MADV_DONTNEED}},
	{unix.SYS_RT_SIGRETURN, nil},
	{unix.SYS_EXIT_GROUP, nil},
}

// forkRules are added for a recording of several processes.
var forkRules = []rule{
	{unix.SYS_CLONE, map[int]int{0: unix.CLONE_PARENT | int(unix.SIGCHLD)}},
	{unix.SYS_DUP2, map[int]int{0: sharedFD + 1, 1: channelFD}},
	{unix.SYS_CLOSE, map[int]int{0: sharedFD + 1}},
	{unix.SYS_PRCTL, map[int]int{0: unix.PR_SET_PDEATHSIG, 1: int(unix.SIGKILL)}},
	{unix.SYS_SETITIMER, map[int]int{0: unix.ITIMER_PROF}},
}

type program []unix.SockFilter

func (p *program) load(offset int) {
	*p = append(*p, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)})
}

// branch compares the loaded word with value, and skips a number of instructions.
func (p *program) branch(comparison uint16, value uint32, ifTrue, ifFalse int) {
	*p = append(*p, unix.SockFilter{
		Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse),
	})
}

func (p *program) decide(action uint32) {
	*p = append(*p, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action})
}

// trapUnless hands the call to the executor's signal handler unless the word at offset compares so.
func (p *program) trapUnless(offset int, comparison uint16, value uint32, want bool) {
	p.load(offset)
	if want {
		p.branch(comparison, value, 1, 0)
	} else {
		p.branch(comparison, value, 0, 1)
	}
	p.decide(unix.SECCOMP_RET_TRAP)
}

// buildFilter traps every call from outside text, which must not cross a multiple of 4 GiB. Of
// those from inside, it allows the rules and kills the rest.
func buildFilter(text span, rules []rule) program {
	var p program
	p.trapUnless(dataArch, unix.BPF_JEQ, unix.AUDIT_ARCH_X86_64, true)
	p.trapUnless(dataAddress+4, unix.BPF_JEQ, uint32(text.start>>32), true)
	p.trapUnless(dataAddress, unix.BPF_JGE, uint32(text.start), true)
	p.trapUnless(dataAddress, unix.BPF_JGT, uint32(text.end), false)
	for _, r := range rules {
		left := len(r.args)
		p.load(dataNumber)
		p.branch(unix.BPF_JEQ, r.number, 0, 2*left+1)
		for arg, value := range r.args {
			left--
			p.load(dataArgs + 8*arg)
			p.branch(unix.BPF_JEQ, uint32(value), 0, 2*left+1)
		}
		p.decide(unix.SECCOMP_RET_ALLOW)
	}
	p.decide(unix.SECCOMP_RET_KILL_PROCESS)
	return p
}
