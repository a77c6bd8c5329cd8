package verify

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// pin keeps the caller, and the processes that it starts, on the nth of its cores. Where that is refused, they
// run on any.
func pin(n int) (undo func()) {
	var all, one unix.CPUSet
	runtime.LockOSThread()
	if unix.SchedGetaffinity(0, &all) != nil {
		return runtime.UnlockOSThread
	}
	for core, skip := 0, n%all.Count(); one.Count() == 0; core++ {
		if all.IsSet(core) && skip == 0 {
			one.Set(core)
		} else if all.IsSet(core) {
			skip--
		}
	}
	_ = unix.SchedSetaffinity(0, &one)
	return func() {
		_ = unix.SchedSetaffinity(0, &all)
		runtime.UnlockOSThread()
	}
}
