package conduct

import (
	"strconv"
	"strings"
	"sync"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/internal/testimony"
)

// The numbers are those of x86-64 Linux, wherever this runs.
const (
	atWorkingFolder = -100

	openWrites    = 0x1 | 0x2 | 0x40 | 0x200 // O_WRONLY, O_RDWR, O_CREAT and O_TRUNC
	openTruncates = 0x200 | 0x80             // or O_EXCL
	openNoContent = 0x10000 | 0x200000       // O_DIRECTORY and O_PATH

	errPermitted, errInterrupted, errAccess, errReadOnly = -1, -4, -13, -30
	errIsConnected, errAlready, errInProgress            = -106, -114, -115
)

type handler func(*process, *thread, *syscall)

// A handling says what to make of a system call.
type handling struct {
	name         string
	enter, leave handler
	failures     bool // leave wants those too
	given        bool // it needs the memory that the call was given
	written      bool // and that which it has written
	reads        bool // from the descriptor in its first argument
}

var handlings = sync.OnceValue(func() (table *[testimony.Numbers]*handling) {
	const none = -1
	withPaths := func(leave handler) handling { return handling{leave: leave, given: true} }
	tried := func(leave handler) handling { return handling{leave: leave, given: true, failures: true} }
	byName := map[string]handling{
		"open": tried(opens(none, 0, 1)), "openat": tried(opens(0, 1, 2)), "creat": tried(opens(none, 0, none)),
		"openat2": tried(opens(0, 1, 2)), "memfd_create": withPaths((*process).madeMemoryFile),
		"chdir": withPaths((*process).moved), "fchdir": {leave: (*process).moved}, "getcwd": {leave: (*process).toldFolder, written: true},
		"unlink rmdir": withPaths(changes(Remove, none, 0)), "unlinkat": withPaths(changes(Remove, 0, 1)),
		"truncate": withPaths(changes(Write, none, 0)),
		"chmod":    withPaths(changes(Chmod, none, 0)), "fchmodat fchmodat2": withPaths(changes(Chmod, 0, 1)), "fchmod": {leave: changes(Chmod, 0, none)},
		"rename": withPaths(joins(Rename, none, 0, none, 1)), "renameat renameat2": withPaths(joins(Rename, 0, 1, 2, 3)),
		"link symlink": withPaths(joins(Link, none, 0, none, 1)), "linkat": withPaths(joins(Link, 0, 1, 2, 3)), "symlinkat": withPaths(joins(Link, none, 0, 1, 2)),
		"mmap": {leave: (*process).mapped},

		"read readv pread64 preadv preadv2 recvfrom recvmsg recvmmsg": {leave: (*process).read, reads: true},
		"write writev pwrite64 pwritev pwritev2 sendmsg sendmmsg":     {},
		"sendto":   {enter: (*process).addressing, given: true},
		"sendfile": {leave: copies(1, 0)}, "splice copy_file_range": {leave: copies(0, 2)},

		"close": {leave: (*process).closed, failures: true}, "close_range": {leave: (*process).closedRange},
		"dup dup2 dup3 fcntl": {leave: (*process).duplicated},
		"pipe pipe2":          {leave: pairs(0), written: true}, "socketpair": {leave: pairs(3), written: true},
		"eventfd eventfd2 epoll_create epoll_create1 timerfd_create inotify_init1 pidfd_open": {leave: (*process).madeOther},

		"socket":  {leave: (*process).madeSocket},
		"connect": {enter: (*process).connecting, leave: (*process).connected, given: true, failures: true},
		"bind":    withPaths((*process).bound), "listen": {leave: (*process).listening}, "accept accept4": {leave: (*process).accepted},

		"execve execveat":                     {given: true},
		"clone fork vfork":                    {enter: (*process).cloning},
		"futex":                               {enter: (*process).waking, leave: (*process).woken},
		"epoll_wait epoll_pwait epoll_pwait2": {enter: (*process).polling},
		"prctl":                               {enter: (*process).controlling},
	}
	table = new([testimony.Numbers]*handling)
	numbers := map[string]uint32{}
	for number := range uint32(len(table)) {
		if numbers[syscalls.Name(number)] = number; testimony.IsPrivileged(number) {
			table[number] = &handling{name: syscalls.Name(number), leave: (*process).usedPrivilege, failures: true}
		}
	}
	for names, h := range byName {
		for h.name = range strings.FieldsSeq(names) {
			if number, ok := numbers[h.name]; ok {
				table[number] = new(h)
			}
		}
	}
	return table
})

// handlingOf returns nil for a call of which nothing is made.
func handlingOf(number uint32) *handling {
	if number >= testimony.Numbers {
		return nil
	}
	return handlings()[number]
}

func (c *syscall) is(name string) bool { return c.handling != nil && c.name == name }

func (c *syscall) executes() bool { return c.is("execve") || c.is("execveat") }

func isVfork(c *syscall) bool {
	const cloneVfork = 0x4000
	return c.is("vfork") || c.is("clone") && c.args[0]&cloneVfork != 0
}

const triesToEndInterception = "it tried to switch the interception of its system calls off"

func (p *process) controlling(t *thread, c *syscall) {
	const setSyscallUserDispatch = 59
	if uint32(c.args[0]) == setSyscallUserDispatch {
		p.act(t, Tamper, triesToEndInterception+", which the stub refused", "").Refused = true
	}
}

func (p *process) usedPrivilege(t *thread, c *syscall) {
	if c.result < 0 && c.result != errPermitted {
		return
	}
	a := p.act(t, Privilege, c.name, privilegeDetail(c.name, int64(c.args[0])))
	a.Refused = c.result < 0 && (a.Refused || a.Count == 1)
	t.life.claim(testimony.Privilege, c.name, c.entered.time, p.now, a)
}

// privilegeDetail leaves out an argument that is only an address.
func privilegeDetail(call string, first int64) string {
	switch {
	case call == "unshare":
		return "0x" + strconv.FormatInt(first, 16)
	case strings.HasSuffix(call, "id"), call == "ptrace", call == "bpf":
		return strconv.Itoa(int(int32(first)))
	}
	return ""
}
