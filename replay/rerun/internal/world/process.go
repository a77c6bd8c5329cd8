//go:build linux && amd64

package world

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/runtimes"
)

const pageSize = 4096

// A process is one of the changed program's.
type process struct {
	pid int
	*runtimes.Process
	remapped  bool // it may have loaded a library
	born      bool // it has fixed its birthmark
	deadlines map[uint64]int64
}

// process returns the one that a thread belongs to, or nil if that is gone.
func (w *World) process(thread int) *process {
	const most = 1 << 16
	if p := w.processes[thread]; p != nil {
		return p
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	var pid int
	if _, err := fmt.Sscan(rest, &pid); err != nil || pid == os.Getpid() {
		return nil
	}
	if len(w.processes) > most {
		clear(w.processes)
	}
	p := w.processes[pid]
	if p == nil {
		p = &process{pid: pid, remapped: true}
		p.Process = w.programs.Process(p)
	}
	w.processes[pid], w.processes[thread] = p, p
	return p
}

// others lists the processes of the sandbox, apart from this one.
func others() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (p *process) runtime() *runtimes.Process {
	if p.remapped {
		var files []runtimes.Mapping
		for _, m := range p.mappings() {
			if strings.HasPrefix(m.path, "/") && !strings.HasPrefix(m.path, "/dev/") {
				open := func() (io.ReaderAt, error) { return os.Open(m.path) }
				files = append(files, runtimes.Mapping{Start: m.start, Offset: m.offset, Path: m.path, Identity: m.inode + m.path, Open: open})
			}
		}
		p.SetMappings(files)
		p.remapped = false
	}
	return p.Process
}

type mapping struct {
	start, end, offset  uint64
	access, inode, path string
}

func (p *process) mappings() (all []mapping) {
	table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.pid))
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(line, " ", 6)
		if len(fields) < 6 {
			continue
		}
		hex := func(text string) uint64 { n, _ := strconv.ParseUint(text, 16, 64); return n }
		start, end, _ := strings.Cut(fields[0], "-")
		all = append(all, mapping{hex(start), hex(end), hex(fields[2]), fields[1], fields[4], strings.TrimSpace(fields[5])})
	}
	return all
}

func (p *process) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), addr uint64, b []byte) bool {
	if len(b) == 0 || addr == 0 {
		return len(b) == 0
	}
	n, _ := move(p.pid, []unix.Iovec{{Base: &b[0], Len: uint64(len(b))}}, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(b)}}, 0)
	return n == len(b)
}

// Bytes is that of runtimes.Memory.
func (p *process) Bytes(addr uint64, size int) []byte {
	if b := make([]byte, size); p.transfer(unix.ProcessVMReadv, addr, b) {
		return b
	}
	return nil
}

func (p *process) write(addr uint64, b []byte) { p.transfer(unix.ProcessVMWritev, addr, b) }

func (p *process) writeTime(addr uint64, nanoseconds int64, unit time.Duration) {
	seconds := binary.LittleEndian.AppendUint64(nil, uint64(nanoseconds/int64(time.Second)))
	p.write(addr, binary.LittleEndian.AppendUint64(seconds, uint64(nanoseconds%int64(time.Second)/int64(unit))))
}

// Scan is that of runtimes.Memory. It looks only at what no file backs.
func (p *process) Scan(start, end uint64, visit func(addr uint64, piece []byte)) {
	const step, entrySize, presentOrSwapped = 1 << 20, 8, 3 << 62
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", p.pid))
	if err != nil {
		return
	}
	defer pagemap.Close()
	buffer, entries := make([]byte, step+pageSize), make([]byte, (step/pageSize+1)*entrySize)
	for _, m := range p.mappings() {
		for at := max(m.start, start); m.access == "rw-p" && m.inode == "0" && at < min(m.end, end); at += step {
			pages := min(m.end-at, step+pageSize) / pageSize
			if _, err := pagemap.ReadAt(entries[:pages*entrySize], int64(at/pageSize*entrySize)); err != nil {
				return
			}
			for page, first := uint64(0), uint64(0); page <= pages; page++ {
				if page < pages && binary.LittleEndian.Uint64(entries[page*entrySize:])&presentOrSwapped != 0 {
					continue
				}
				if run := buffer[:(page-first)*pageSize]; len(run) > 0 && p.transfer(unix.ProcessVMReadv, at+first*pageSize, run) {
					visit(at+first*pageSize, run)
				}
				first = page + 1
			}
		}
	}
}

// A name is a path as a program gave it, and how this process gets there.
type name struct {
	given string
	pid   int
}

// path reads one that a system call was given.
func (p *process) path(folder, addr uint64) name {
	var text []byte
	for ends := false; !ends && len(text) < unix.PathMax; {
		piece := p.Bytes(addr+uint64(len(text)), int(min(pageSize-(addr+uint64(len(text)))%pageSize, 256)))
		before, _, found := bytes.Cut(piece, []byte{0})
		text, ends = append(text, before...), found || piece == nil
	}
	given := path.Clean(string(text))
	if !path.IsAbs(given) && int32(folder) != unix.AT_FDCWD {
		base, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", p.pid, int32(folder)))
		given = path.Join(base, given)
	}
	return name{given, p.pid}
}

func (n name) absolute() string {
	if path.IsAbs(n.given) {
		return n.given
	}
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", n.pid))
	return path.Join(dir, n.given)
}

func (p *process) peer(addr, size uint64) string {
	return wire.PeerOf(p.Bytes(addr, int(min(uint32(size), unix.SizeofSockaddrAny))))
}

// descriptor returns a copy of one of the process's.
func (p *process) descriptor(fd int) (int, error) {
	handle, err := unix.PidfdOpen(p.pid, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	return unix.PidfdGetfd(handle, fd, 0)
}
