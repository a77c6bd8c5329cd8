//go:build linux && amd64

package world

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/rerun/internal/runtimes"
)

// fromPatch is the fifth argument of a clock's system call that has the stack and frame pointers as its third and fourth.
const fromPatch = 0x52505253

// A vdso is the kernel's, changed to make system calls. Its end has the code for that, and for a runtime's sources
// of chance.
type vdso struct {
	image   []byte
	sources map[string]uint64 // offsets, by name
}

// code is a few instructions of x86-64.
type code []byte

func (c code) immediate(value uint32, opcode ...byte) code {
	return binary.LittleEndian.AppendUint32(append(c, opcode...), value)
}

func (c code) setEAX(value uint32) code { return c.immediate(value, 0xb8) }
func (c code) setEDI(value uint32) code { return c.immediate(value, 0xbf) }
func (c code) setR8(value uint32) code  { return c.immediate(value, 0x41, 0xb8) }
func (c code) setRAX(value int32) code  { return c.immediate(uint32(value), 0x48, 0xc7, 0xc0) }
func (c code) jump(by int) code         { return c.immediate(uint32(by-len(c)-5), 0xe9) }
func (c code) copyFrame() code          { return append(c, 0x48, 0x89, 0xe2, 0x49, 0x89, 0xea) } // rsp to rdx, rbp to r10
func (c code) syscall() code            { return append(c, 0x0f, 0x05) }
func (c code) ret() code                { return append(c, 0xc3) }

// againIfInterrupted goes back to the start if rax is -EINTR.
func (c code) againIfInterrupted() code {
	return append(c, 0x48, 0x83, 0xf8, byte(256-unix.EINTR), 0x74, byte(-len(c)-6))
}

// jumpTo is one instruction, so that no signal finds a goroutine at a place that its function's tables misdescribe.
func jumpTo(addr uint64) code {
	return binary.LittleEndian.AppendUint64(code{0xff, 0x25, 0, 0, 0, 0}, addr)
}

func newVDSO() (*vdso, error) {
	const room = 256
	self := &process{pid: os.Getpid()}
	own, ok := self.vdso()
	if !ok {
		return nil, nil // so clocks are system calls anyway
	}
	v := &vdso{image: make([]byte, own.end-own.start), sources: map[string]uint64{}}
	if err := self.withMemory(func(f *os.File) error { _, err := f.ReadAt(v.image, int64(own.start)); return err }); err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(v.image))
	if err != nil {
		return nil, err
	}
	symbols, err := file.DynamicSymbols()
	free := len(v.image) - room
	if err != nil || slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Off+p.Filesz > uint64(free) }) {
		return nil, errors.Join(err, errors.New("its vDSO has no room for the patch"))
	}
	add := func(c code) int {
		free += copy(v.image[free:], c)
		return free - len(c)
	}
	clock := func(number uint32) code {
		return code{}.setEAX(number).copyFrame().setR8(fromPatch).syscall().againIfInterrupted().ret()
	}
	routines := map[string]code{
		"__vdso_clock_gettime": clock(unix.SYS_CLOCK_GETTIME), "__vdso_gettimeofday": clock(unix.SYS_GETTIMEOFDAY), "__vdso_time": clock(unix.SYS_TIME),
		"__vdso_getrandom": code{}.setRAX(-int32(unix.ENOSYS)).ret(),
	}
	for _, s := range symbols {
		if routine, ok := routines[s.Name]; ok && s.Value < uint64(free) {
			copy(v.image[s.Value:], code{}.jump(add(routine)-int(s.Value)))
		}
	}
	for i, name := range runtimes.Words {
		v.sources[name] = uint64(add(code{}.setEAX(sysDrawWord).setEDI(uint32(i)).syscall().ret()))
	}
	v.sources[runtimes.NodeEntropy] = uint64(add(code{}.setEAX(sysDrawBytes).syscall().againIfInterrupted().setEAX(1).ret()))
	return v, nil
}

// install patches a process.
func (v *vdso) install(p *process) error {
	m, ok := p.vdso()
	if v == nil || !ok {
		return nil
	}
	return p.withMemory(func(f *os.File) error {
		_, err := f.WriteAt(v.image, int64(m.start))
		for _, s := range p.runtime().Sources() {
			if offset, ok := v.sources[s.Name]; ok && err == nil {
				_, err = f.WriteAt(jumpTo(m.start+offset), int64(s.Start))
			}
		}
		return err
	})
}

// withMemory gives the file through which even code can be written.
func (p *process) withMemory(use func(*os.File) error) error {
	f, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", p.pid), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

func (p *process) vdso() (mapping, bool) {
	all := p.mappings()
	if i := slices.IndexFunc(all, func(m mapping) bool { return m.path == "[vdso]" }); i >= 0 {
		return all[i], true
	}
	return mapping{}, false
}
