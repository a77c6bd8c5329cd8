package recorder

import (
	"bytes"
	"os"
	"os/signal"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// orphanGrace is how long a dead child is left for whoever started it to wait for.
const orphanGrace = time.Second

// reapOrphans does the duty of a container's first process, for all its children but one.
func reapOrphans(except int) {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	for ; ; <-deaths {
		found := zombies()
		time.Sleep(orphanGrace)
		for _, pid := range found {
			if pid != except {
				_, _ = unix.Wait4(pid, nil, unix.WNOHANG|unix.WALL, nil)
			}
		}
	}
}

func zombies() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z 1 ")) {
			pids = append(pids, pid)
		}
	}
	return pids
}
