package witness

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/testimony"
)

// An installation is the programs, in the kernel. Supervisors share one, since each more would cost every
// system call of the machine. Nothing is pinned: each holds descriptors, and when the last has ended, in
// whatever way, the kernel removes it all.
type installation struct {
	scopes, rings, threads *ebpf.Map
	hooks                  []*ebpf.Program // in the order of hookTypes
	tracepoints            []link.Link
}

var hookTypes = []ebpf.AttachType{
	ebpf.AttachCGroupInet4Connect, ebpf.AttachCGroupInet6Connect, ebpf.AttachCGroupUDP4Sendmsg, ebpf.AttachCGroupUDP6Sendmsg,
}

// A receipt says where others find an installation.
type receipt struct {
	Boot        string // ids begin anew with each
	Maps        [3]ebpf.MapID
	Hooks       []ebpf.ProgramID
	Tracepoints []link.ID
}

// install joins the installation whose receipt is in a folder, or else makes one.
func install(dir string) (*installation, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	build := sha256.Sum256(_KernelBytes)
	f, err := os.OpenFile(filepath.Join(dir, fmt.Sprintf("witness-%x", build[:8])), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	_ = unix.Flock(int(f.Fd()), unix.LOCK_EX) // without it, two may each make one
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var r receipt
	if json.NewDecoder(f).Decode(&r) == nil && r.Boot == string(boot) && len(r.Hooks) == len(hookTypes) {
		if in, err := r.join(); err == nil {
			return in, nil
		}
	}
	in, err := load()
	if err != nil {
		return nil, err
	}
	if r, err = in.receipt(); err == nil && f.Truncate(0) == nil {
		r.Boot = string(boot)
		_ = json.NewEncoder(io.NewOffsetWriter(f, 0)).Encode(r) // or it is not shared
	}
	return in, nil
}

func load() (_ *installation, err error) {
	spec, err := loadKernel()
	if err != nil {
		return nil, err
	}
	var treatments [testimony.Numbers]uint8
	for call := range uint32(len(treatments)) {
		if testimony.Counts(call) {
			treatments[call] |= uint8(kernelTreatmentTREAT_COUNT)
		}
		if testimony.IsPrivileged(call) {
			treatments[call] |= uint8(kernelTreatmentTREAT_PRIVILEGE)
		}
	}
	var o struct {
		kernelPrograms
		kernelMaps
	}
	if err := spec.Variables["treatments"].Set(treatments); err != nil {
		return nil, err
	} else if err := spec.LoadAndAssign(&o, nil); err != nil {
		return nil, explain(err)
	}
	defer o.Desks.Close()
	in := &installation{
		scopes: o.Scopes, rings: o.Rings, threads: o.Threads,
		hooks: []*ebpf.Program{o.OnConnect4, o.OnConnect6, o.OnDatagram4, o.OnDatagram6},
	}
	for _, program := range []*ebpf.Program{o.OnExit, o.OnExec, o.OnMove, o.OnReturn} {
		if l, failure := link.AttachTracing(link.TracingOptions{Program: program}); failure == nil {
			in.tracepoints = append(in.tracepoints, l)
		} else {
			err = failure
		}
		_ = program.Close()
	}
	if err != nil {
		in.close()
		return nil, explain(err)
	}
	return in, nil
}

func explain(err error) error {
	_, refused := errors.AsType[*ebpf.VerifierError](err)
	switch {
	case errors.Is(err, unix.EPERM) && !refused:
		return errors.New("eBPF is not permitted; the witness needs root")
	case errors.Is(err, btf.ErrNotSupported):
		return fmt.Errorf("the witness needs Linux 5.15 or later, with BTF: %w", err)
	}
	return fmt.Errorf("the kernel does not take the witness's eBPF programs: %w", err)
}

func (in *installation) maps() [3]**ebpf.Map {
	return [...]**ebpf.Map{&in.scopes, &in.rings, &in.threads}
}

func (in *installation) receipt() (r receipt, _ error) {
	for i, m := range in.maps() {
		info, err := (*m).Info()
		if err != nil {
			return r, err
		}
		r.Maps[i], _ = info.ID()
	}
	for _, program := range in.hooks {
		info, err := program.Info()
		if err != nil {
			return r, err
		}
		id, _ := info.ID()
		r.Hooks = append(r.Hooks, id)
	}
	for _, l := range in.tracepoints {
		info, err := l.Info()
		if err != nil {
			return r, err
		}
		r.Tracepoints = append(r.Tracepoints, info.ID)
	}
	return r, nil
}

func (r *receipt) join() (_ *installation, err error) {
	in := new(installation)
	defer func() {
		if err != nil {
			in.close()
		}
	}()
	for _, id := range r.Tracepoints {
		l, err := link.NewFromID(id)
		if err != nil {
			return nil, err
		}
		in.tracepoints = append(in.tracepoints, l)
	}
	for _, id := range r.Hooks {
		program, err := ebpf.NewProgramFromID(id)
		if err != nil {
			return nil, err
		}
		in.hooks = append(in.hooks, program)
	}
	for i, m := range in.maps() {
		if *m, err = ebpf.NewMapFromID(r.Maps[i]); err != nil {
			return nil, err
		}
	}
	return in, nil
}

// sweep frees the rings of supervisors that were killed, once their cgroups are gone. mount is any cgroup.
func (in *installation) sweep(mount *os.File) {
	var gone []uint64
	var cgroup uint64
	var scope kernelScope
	for entries := in.scopes.Iterate(); entries.Next(&cgroup, &scope); {
		if !cgroupExists(mount, cgroup) {
			gone = append(gone, cgroup)
		}
	}
	for _, cgroup := range gone {
		in.release(cgroup)
	}
}

func (in *installation) release(cgroup uint64) {
	_, _ = in.scopes.Delete(cgroup), in.rings.Delete(cgroup)
}

func (in *installation) close() {
	for _, l := range in.tracepoints {
		_ = l.Close()
	}
	for _, program := range in.hooks {
		_ = program.Close()
	}
	for _, m := range in.maps() {
		_ = (*m).Close()
	}
}
