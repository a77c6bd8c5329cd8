package syscalls

import (
	"fmt"
	"math/bits"
	"strings"
)

var standardSignals = [...]string{
	1: "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
	"TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF",
	"WINCH", "IO", "PWR", "SYS", "RTMIN",
}

// The kernel's real-time signals. C libraries keep the first few for themselves.
const (
	firstRealTimeSignal = 32
	lastSignal          = 64
)

// SignalName returns a name such as "SIGSEGV" or "SIGRT_3", or the bare number
// if it is not that of a signal.
func SignalName(signal int) string {
	switch {
	case signal < 1 || signal > lastSignal:
		return fmt.Sprint(signal)
	case signal > firstRealTimeSignal:
		return fmt.Sprint("SIGRT_", signal-firstRealTimeSignal)
	}
	return "SIG" + standardSignals[signal]
}

func signalOrNumber(v uint64) string { return SignalName(int(int32(v))) }

// sigset prints a set that is mostly full as the complement of what it lacks.
func sigset(b []byte) string {
	if len(b) < 8 {
		return ""
	}
	set, opening := u64(b, 0), "["
	if bits.OnesCount64(set) >= lastSignal*2/3 {
		set, opening = ^set, "~["
	}
	var names []string
	for ; set != 0; set &= set - 1 {
		names = append(names, strings.TrimPrefix(SignalName(bits.TrailingZeros64(set)+1), "SIG"))
	}
	return opening + strings.Join(names, " ") + "]"
}

func sigaction(b []byte) string {
	const hasRestorer = 0x4000000
	handler := hex(u64(b, 0))
	switch u64(b, 0) {
	case 0:
		handler = "SIG_DFL"
	case 1:
		handler = "SIG_IGN"
	}
	flags, restorer := u64(b, 8), ""
	if flags&hasRestorer != 0 {
		restorer = ", sa_restorer=" + pointer(u64(b, 16))
	}
	return fmt.Sprintf("{sa_handler=%s, sa_mask=%s, sa_flags=%s%s}",
		handler, sigset(b[24:]), sigactionFlags.format(flags), restorer)
}

func stack(b []byte) string {
	return fmt.Sprintf("{ss_sp=%s, ss_flags=%s, ss_size=%d}", pointer(u64(b, 0)), stackFlags.format(u32(b, 8)), u64(b, 16))
}

func waitStatus(b []byte) string {
	const continued, stopped, dumpedCore = 0xffff, 0x7f, 0x80
	status := u16(b, 0)
	switch signal, code := status&0x7f, status>>8; {
	case status == continued:
		return "[{WIFCONTINUED(s)}]"
	case signal == 0:
		return fmt.Sprintf("[{WIFEXITED(s) && WEXITSTATUS(s) == %d}]", code)
	case signal == stopped:
		return fmt.Sprintf("[{WIFSTOPPED(s) && WSTOPSIG(s) == %s}]", signalOrNumber(code))
	case status&dumpedCore != 0:
		return fmt.Sprintf("[{WIFSIGNALED(s) && WTERMSIG(s) == %s && WCOREDUMP(s)}]", signalOrNumber(signal))
	default:
		return fmt.Sprintf("[{WIFSIGNALED(s) && WTERMSIG(s) == %s}]", signalOrNumber(signal))
	}
}
