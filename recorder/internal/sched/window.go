//go:build linux && amd64

package sched

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"
)

var errOverflow = errors.New("the cores switch tasks too often for its buffer")

// A window is the programs, while they are attached.
type window struct {
	kernelObjects
	reader *ringbuf.Reader
	opened []io.Closer
	record ringbuf.Record
}

// openWindow takes the size of the buffer, which is a power of two.
func openWindow(budget uint32) (_ *window, err error) {
	w := new(window)
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	spec, err := loadKernel()
	if err != nil {
		return nil, err
	}
	spec.Maps["events"].MaxEntries = budget
	if err := spec.LoadAndAssign(&w.kernelObjects, nil); err != nil {
		return nil, err
	}
	w.opened = append(w.opened, &w.kernelObjects)
	if w.reader, err = ringbuf.NewReader(w.Events); err != nil {
		return nil, err
	}
	w.opened = append(w.opened, w.reader)
	w.reader.SetDeadline(time.Unix(1, 0)) // so that it only ever takes what is there
	if err := w.OwnNamespace.Set(namespaceOf("self")); err != nil {
		return nil, err
	}
	for name, program := range map[string]*ebpf.Program{"sched_switch": w.OnSwitch, "sched_wakeup": w.OnWakeup, "sched_wakeup_new": w.OnBirth} {
		attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
		if err != nil {
			return nil, fmt.Errorf("attaching to %s: %w", name, err)
		}
		w.opened = append(w.opened, attached)
	}
	return w, nil
}

// namespaceOf returns the number of a process's pid namespace, or 0.
func namespaceOf(process any) uint32 {
	var stat unix.Stat_t
	_ = unix.Stat(fmt.Sprintf("/proc/%v/ns/pid", process), &stat)
	return uint32(stat.Ino)
}

// follow makes a process a guest, and all of its container if it has one. If that fails, it only has no stalls.
func (w *window) follow(pid int, inContainer bool) {
	_ = w.Guests.Put(uint32(pid), uint8(1))
	if namespace := namespaceOf(pid); inContainer && namespace != 0 && namespace != namespaceOf("self") {
		_ = w.GuestNamespace.Set(namespace)
	}
}

// drain passes on the events so far. It gives up on a buffer that fills as fast as it is read.
func (w *window) drain(take func(*kernelEvent)) error {
	const size = int(unsafe.Sizeof(kernelEvent{}))
	for range w.reader.BufferSize() / size {
		if err := w.reader.ReadInto(&w.record); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return err
		} else if len(w.record.RawSample) >= size {
			take((*kernelEvent)(unsafe.Pointer(&w.record.RawSample[0])))
		}
	}
	var overflowed uint32
	if err := w.Overflowed.Get(&overflowed); err != nil || overflowed == 0 {
		return err
	}
	return errOverflow
}

func (w *window) close() {
	for _, c := range slices.Backward(w.opened) {
		_ = c.Close()
	}
}

// monotonic reads the clock that events have.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// isAllowed saves a recorder with no privileges from reading the kernel's types only to be refused.
func isAllowed() bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	has := func(capability int) bool { return sets[capability/32].Effective>>(capability%32)&1 != 0 }
	return has(unix.CAP_SYS_ADMIN) || has(unix.CAP_BPF) && has(unix.CAP_PERFMON)
}
