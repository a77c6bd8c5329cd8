package doctor

import "fmt"

var features = []feature{
	{name: "Linux 5.15 or later", needed: forBoth, probe: probeKernel},
	{name: "Syscall User Dispatch", needed: forRecord, probe: probeDispatch},
	{name: "seccomp filters", needed: forReplay, probe: probeSeccomp},
	{name: "executable memfd", needed: forBoth, probe: probeMemfd},
	{name: "/proc/self/maps", needed: forBoth, probe: probeMaps},
	{name: "/proc/self/pagemap", needed: optional, probe: probePagemap, without: "forced preemption falls back to mincore"},
	{name: "thread CPU-time timers", needed: forRecord, probe: probeTimers},
	{name: "patchable code", needed: forRecord, probe: probePatching},
	{name: "pidfd_open", needed: optional, probe: probePidfd, without: "the recorder polls for the end of child processes"},
	{name: "SSE4.2", needed: forBoth, probe: probeSSE42},
	{name: "XSAVE", needed: forBoth, probe: probeXSAVE},
	{name: "FSGSBASE", needed: forBoth, probe: probeFSGSBASE},
	{name: "vDSO clock source", needed: optional, probe: probeClock, without: "each clock read costs a system call"},
}

func works(format string, args ...any) Check {
	return Check{Status: OK, Detail: fmt.Sprintf(format, args...)}
}
