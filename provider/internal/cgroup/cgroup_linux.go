// Package cgroup reads and steers the control groups that runc makes, in either version.
package cgroup

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const root = "/sys/fs/cgroup"

func isUnified() bool { return exists(filepath.Join(root, "cgroup.controllers")) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// CanLimitSwap reports whether a limit on memory can be made to include swap.
func CanLimitSwap() bool {
	return isUnified() || exists(filepath.Join(root, "memory", "memory.memsw.limit_in_bytes"))
}

// A Group is one container's. What cannot be read of it reads as 0.
type Group struct {
	cpu             *os.File
	cpuKey          string
	cpuUnit         time.Duration
	memory, kills   string
	priority        *os.File
	usual, yielding string
}

// Open returns the group at a path such as /parent/name.
func Open(path string) *Group {
	g := &Group{cpuKey: "usage_usec", cpuUnit: time.Microsecond, usual: "0", yielding: "1"}
	in := func(_, name string) string { return filepath.Join(root, path, name) }
	cpu, weight, usualWeight, leastWeight := "cpu.stat", "cpu.weight", "100", "1"
	g.memory, g.kills = in("", "memory.current"), in("", "memory.events")
	if !isUnified() {
		in = func(controller, name string) string { return filepath.Join(root, controller, path, name) }
		cpu, weight, usualWeight, leastWeight, g.cpuKey, g.cpuUnit = "cpuacct.usage", "cpu.shares", "1024", "2", "", time.Nanosecond
		g.memory, g.kills = in("memory", "memory.usage_in_bytes"), in("memory", "memory.oom_control")
	}
	g.cpu, _ = os.Open(in("cpuacct", cpu))
	var err error
	// An idle group is preempted at once, and one of little weight only at the end of its slice.
	if g.priority, err = os.OpenFile(in("cpu", "cpu.idle"), os.O_WRONLY, 0); err != nil {
		g.priority, _ = os.OpenFile(in("cpu", weight), os.O_WRONLY, 0)
		g.usual, g.yielding = usualWeight, leastWeight
	}
	return g
}

// Close releases the group's files.
func (g *Group) Close() { _, _ = g.cpu.Close(), g.priority.Close() }

// CPU returns the time that the group has had.
func (g *Group) CPU() time.Duration {
	var text [64]byte
	n, _ := g.cpu.ReadAt(text[:], 0)
	return time.Duration(number(text[:n], g.cpuKey)) * g.cpuUnit
}

// Memory returns how many bytes the group uses.
func (g *Group) Memory() int64 {
	text, _ := os.ReadFile(g.memory)
	return number(text, "")
}

// HasStarved reports whether one of its processes was killed for want of memory.
func (g *Group) HasStarved() bool {
	text, _ := os.ReadFile(g.kills)
	return number(text, "oom_kill") > 0
}

// Yield gives the group the CPU only when its siblings do not want it, or ends that.
func (g *Group) Yield(on bool) {
	value := g.usual
	if on {
		value = g.yielding
	}
	_, _ = g.priority.WriteAt([]byte(value), 0) // without the controller, nothing yields
}

// number returns the one after a key, or with no key the first.
func number(text []byte, key string) int64 {
	found := key == ""
	for field := range bytes.FieldsSeq(text) {
		if found {
			n, _ := strconv.ParseInt(string(field), 10, 64)
			return n
		}
		found = string(field) == key
	}
	return 0
}

// folders returns those of a path and all below it, in every hierarchy, the deepest first.
func folders(path string) (dirs []string) {
	tops := []string{filepath.Join(root, path)}
	if !isUnified() {
		tops, _ = filepath.Glob(filepath.Join(root, "*", path))
	}
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(dir string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, dir)
			}
			return nil
		})
	}
	slices.Reverse(dirs)
	return dirs
}

// Kill ends every process at or below a path, and reports whether there was any.
func Kill(path string) (killed bool) {
	for _, dir := range folders(path) {
		text, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(text)) {
			if pid, _ := strconv.Atoi(field); pid > 1 { // one of another PID namespace reads as 0
				killed = unix.Kill(pid, unix.SIGKILL) == nil || killed
			}
		}
	}
	return killed
}

// Remove removes a path and all below it. It waits briefly for processes that are dying.
func Remove(path string) (err error) {
	const patience = 3 * time.Second
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		err = nil
		for _, dir := range folders(path) {
			if failure := os.Remove(dir); !errors.Is(failure, fs.ErrNotExist) {
				err = errors.Join(err, failure)
			}
		}
		if err == nil || time.Since(began) > patience {
			return err
		}
	}
}
