//go:build linux && amd64

package executor

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	watchInterval = 20 * time.Millisecond
	clockTick     = 10 * time.Millisecond // the unit of times in /proc, on every x86-64 kernel
	// baseTime is the CPU time that a replay has before any event adds to it.
	baseTime = 30 * time.Second
	// maxStalls is how many checks in a row may find the replayer and the executors waiting for each
	// other. A guest can bring that about by reading the commands itself, and it takes no CPU time.
	maxStalls = 100
	// idleTicks is how many checks pass for one, while a debugger waits for its user.
	idleTicks = 10
)

// A LimitError means that a replay was ended for taking too much. With neither limit set, it had
// come to a standstill.
type LimitError struct {
	Memory int64         // the limit that was passed, or 0
	Time   time.Duration // likewise
}

func (e *LimitError) Error() string {
	if e.Memory != 0 {
		return fmt.Sprintf("the replay needs more than its limit of %d MiB of memory", e.Memory>>20)
	}
	if e.Time == 0 {
		return "the replay's process has stopped answering, because the guest interfered with it"
	}
	return fmt.Sprintf("the replay has used %v of CPU time, far more than the recorded run", e.Time.Round(time.Second))
}

// watcher holds a process group to its limits, from outside. Resource limits cannot do that: they
// count address space, of which runtimes reserve far more than they use.
type watcher struct {
	group   int
	config  Config
	allowed atomic.Int64 // CPU time, beyond baseTime
	verdict atomic.Pointer[LimitError]
	reaped  time.Duration // CPU time of the executors that are gone

	used     atomic.Int64 // memory
	moved    atomic.Bool  // since the last check
	awaited  atomic.Bool  // the replayer waits for an executor
	printing atomic.Bool  // output is being written, which may take any time
	stalls   atomic.Int32 // checks since anything moved

	stopping, stopped chan struct{}
}

func watch(group int, c Config) *watcher {
	w := &watcher{group: group, config: c, stopping: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(w.stopped)
		for ticks, skipped := time.Tick(watchInterval), 0; ; {
			select {
			case <-ticks:
				if skipped++; c.Interactive && skipped < idleTicks && !w.moved.Swap(false) && !w.awaited.Load() {
					continue
				}
				skipped = 0
				if verdict := w.check(); verdict != nil {
					w.verdict.CompareAndSwap(nil, verdict)
					_ = unix.Kill(-group, unix.SIGKILL)
				}
			case <-w.stopping:
				return
			}
		}
	}()
	return w
}

func (w *watcher) stop() {
	close(w.stopping)
	<-w.stopped
}

// mark sets awaited or printing. Either shows that the replay moves.
func (w *watcher) mark(state *atomic.Bool, value bool) {
	state.Store(value)
	w.moved.Store(true)
	w.stalls.Store(0)
}

func (w *watcher) check() *LimitError {
	var asleep, awake bool
	memory, cpu := allocated(w.config.Files)+allocated(w.config.Shared), time.Duration(0)
	for _, pid := range w.members() {
		var usage unix.Rusage
		if pid != w.group {
			if gone, _ := unix.Wait4(pid, nil, unix.WNOHANG, &usage); gone == pid {
				w.reaped += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
				continue
			}
		}
		dir := "/proc/" + strconv.Itoa(pid)
		memory += privateMemory(dir)
		state, used := readStat(dir)
		cpu += used
		asleep, awake = asleep || state == "S", awake || state != "S" && state != "Z"
	}
	if awake || !asleep || !w.awaited.Load() || w.printing.Load() {
		w.stalls.Store(0)
	}
	w.used.Store(memory)
	switch cpu += w.reaped; {
	case memory > w.config.MaxMemory:
		return &LimitError{Memory: w.config.MaxMemory}
	case cpu > baseTime+time.Duration(w.allowed.Load()):
		return &LimitError{Time: cpu}
	case w.stalls.Add(1) > maxStalls:
		return &LimitError{}
	}
	return nil
}

// members asks the kernel, since a hostile guest can fork without telling. It reads no more than
// the list of processes.
func (w *watcher) members() (pids []int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return []int{w.group}
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if group, _ := unix.Getpgid(pid); group == w.group {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

func allocated(f *os.File) int64 {
	var st unix.Stat_t
	_ = unix.Fstat(int(f.Fd()), &st)
	return st.Blocks * 512
}

func privateMemory(dir string) (total int64) {
	status, _ := os.ReadFile(dir + "/status")
	for _, name := range []string{"\nRssAnon:", "\nVmPTE:", "\nVmSwap:"} {
		_, rest, _ := bytes.Cut(status, []byte(name))
		number, _, _ := bytes.Cut(rest, []byte("kB"))
		kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
		total += kib << 10
	}
	return total
}

func readStat(dir string) (state string, cpu time.Duration) {
	const user, system = 11, 12 // fields after the command's name
	stat, _ := os.ReadFile(dir + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= system {
		return "", 0
	}
	u, _ := strconv.Atoi(string(fields[user]))
	s, _ := strconv.Atoi(string(fields[system]))
	return string(fields[0]), time.Duration(u+s) * clockTick
}
