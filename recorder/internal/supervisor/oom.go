//go:build linux && amd64

package supervisor

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// oomWindow is how long after a kill for want of memory a process's death is put down to that. All
// that a container has die with its first process.
const oomWindow = 3 * time.Second

// An oomWatch counts the kills for want of memory in the guests' cgroup, since the kernel says of no
// process that it was one. It is safe for concurrent use.
type oomWatch struct {
	once sync.Once

	mu      sync.Mutex
	counter string // its file
	kills   int64
	last    time.Time // when that was seen to grow
}

// follow finds the cgroup, by the first process that is known.
func (w *oomWatch) follow(pid int) {
	if pid == 0 {
		return
	}
	w.once.Do(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.counter, w.kills = findOOMCounter(cgroupRoot, readText(fmt.Sprintf("/proc/%d/cgroup", pid)))
	})
}

// findOOMCounter returns a file with the count. In a container the path may lead nowhere, and the root
// is then its own.
func findOOMCounter(root, memberships string) (file string, kills int64) {
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "memory" {
			continue
		}
		mount, name := root, "memory.events"
		if fields[1] == "memory" {
			mount, name = root+"/memory", "memory.oom_control"
		}
		for _, path := range []string{filepath.Clean("/" + fields[2]), "/"} {
			file := filepath.Join(mount, path, name)
			if text := readText(file); text != "" {
				return file, statistic(text, "oom_kill")
			}
		}
	}
	return "", 0
}

func (w *oomWatch) hasJustKilled() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if kills := statistic(readText(w.counter), "oom_kill"); kills > w.kills {
		w.kills, w.last = kills, time.Now()
	}
	return time.Since(w.last) < oomWindow
}
