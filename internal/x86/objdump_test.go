package x86_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

func TestFilesAgainstObjdump(t *testing.T) {
	for _, name := range []string{"libc.so.6", "libcrypto.so.3"} {
		t.Run(name, func(t *testing.T) { compare(t, objdumptest.Library(t, name), 0) })
	}
	t.Run("Go", func(t *testing.T) {
		self, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		compare(t, self, 0)
	})
	for _, name := range []string{"python3", "node"} {
		t.Run(name, func(t *testing.T) {
			objdumptest.Long(t)
			compare(t, objdumptest.Executable(t, name), 0)
		})
	}
}

// Real files use a small part of the opcode maps. This visits all of them, in
// every encoding, with random operands.
func TestOpcodeMapsAgainstObjdump(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bits := func(mask byte) byte { return byte(random.Uint32()) & mask }
	var image []byte
	for range 6 {
		for opcode := range 256 {
			var leads [][]byte
			for _, prefix := range [][]byte{nil, {0x66}, {0x67}, {0xf2}, {0xf3}, {0x48}, {0x66, 0x49}} {
				for _, escape := range [][]byte{nil, {0x0f}, {0x0f, 0x38}, {0x0f, 0x3a}} {
					leads = append(leads, append(bytes.Clone(prefix), escape...))
				}
			}
			for _, m := range []byte{1, 2, 3, 5, 6, 8, 9, 10} {
				leads = append(leads,
					[]byte{0xc5, 0x78 | bits(0x87)},
					[]byte{0xc4, m | bits(0xe0), 0x78 | bits(0x87)},
					[]byte{0x8f, m | bits(0xe0), 0x78 | bits(0x84)},
					[]byte{0x62, m | 0x10 | bits(0xe0), 0x7c | bits(0x83), 0x08 | bits(0x20)})
			}
			for _, lead := range leads {
				image = append(append(image, lead...), byte(opcode), bits(0xff), bits(0xff))
				// These serve as operands, and the rest bring objdump back in step.
				image = append(image, bytes.Repeat([]byte{0x90}, 10)...)
			}
		}
	}
	path := filepath.Join(t.TempDir(), "opcodes")
	if err := os.WriteFile(path, image, 0o600); err != nil {
		t.Fatal(err)
	}
	// objdump overlooks many a wrong prefix, W or length, and knows some extensions
	// that are newer than the table.
	const mayBeUnknown = 300
	compare(t, path, mayBeUnknown, "--disassemble-all", "--target=binary", "--architecture=i386:x86-64")
}

func compare(t *testing.T, path string, mayBeUnknown int, flags ...string) {
	t.Parallel()
	var compared, unknown, failures int
	for line := range objdumptest.Disassemble(t, path, append(flags, "--disassembler-options=intel,intel64")...) {
		if line.Mnemonic == "" || objdumpIsLax(line) {
			continue
		}
		compared++
		err := check(line)
		if errors.Is(err, errUnknown) {
			if unknown++; unknown <= mayBeUnknown {
				continue
			}
		}
		if err != nil {
			t.Errorf("%#x: % x (%s %s): %v", line.Address, line.Bytes, line.Mnemonic, line.Operands, err)
			if failures++; failures == 20 {
				return
			}
		}
	}
	t.Logf("compared %d instructions, %d of them unknown", compared, unknown)
	if compared < 100_000 {
		t.Errorf("objdump gave only %d instructions", compared)
	}
}

// objdumpIsLax reports whether objdump departs from what a processor does: it
// joins fwait to the next instruction, and lets any prefix precede a vector one.
func objdumpIsLax(line objdumptest.Line) bool {
	const prefixes = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3@ABCDEFGHIJKLMNO"
	i := 0
	for i < len(line.Bytes)-1 && strings.IndexByte(prefixes, line.Bytes[i]) >= 0 {
		i++
	}
	switch line.Bytes[i] {
	case 0x9b:
		return true
	case 0xc4, 0xc5, 0x62, 0x8f:
		return i > 0 && !strings.HasPrefix(line.Mnemonic, "pop")
	}
	return false
}

func check(line objdumptest.Line) error {
	inst, err := x86.Decode(line.Bytes)
	switch {
	case err != nil:
		return err
	case int(inst.Len) != len(line.Bytes):
		return fmt.Errorf("length is %d", inst.Len)
	case inst.Flow != flowOf(line):
		return fmt.Errorf("flow is %d, want %d", inst.Flow, flowOf(line))
	case inst.RIPRelative() != (strings.Contains(line.Operands, "[rip+") || strings.Contains(line.Operands, "[eip+")):
		return fmt.Errorf("RIPRelative is %t", inst.RIPRelative())
	}
	if want, _ := leadingAddress(line.Operands); inst.Flow.HasTarget() && inst.ImmLen != 2 && inst.Target(line.Address) != want {
		return fmt.Errorf("target is %#x", inst.Target(line.Address))
	}
	if inst.RIPRelative() && inst.Prefixes&x86.AddressSize == 0 {
		_, comment, _ := strings.Cut(line.Operands, "# ")
		if want, _ := leadingAddress(comment); inst.RIPTarget(line.Address) != want {
			return fmt.Errorf("operand is at %#x", inst.RIPTarget(line.Address))
		}
	}
	return checkUsage(&inst, line)
}

func leadingAddress(text string) (address uint64, ok bool) {
	word, _, _ := strings.Cut(text, " ")
	address, err := strconv.ParseUint(strings.TrimPrefix(word, "0x"), 16, 64)
	return address, err == nil
}

func flowOf(line objdumptest.Line) x86.Flow {
	is := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if strings.HasPrefix(line.Mnemonic, prefix) {
				return true
			}
		}
		return false
	}
	_, direct := leadingAddress(line.Operands)
	switch {
	case is("jmp") && !direct:
		return x86.IndirectJump
	case is("call") && !direct:
		return x86.IndirectCall
	case is("jmp"):
		return x86.Jump
	case is("call"):
		return x86.Call
	case is("loop", "jrcxz", "jecxz"):
		return x86.Loop
	case is("j"):
		return x86.Branch
	case is("xbegin"):
		return x86.Transaction
	case is("ret", "iret", "sysret", "sysexit"):
		return x86.Return
	case is("int3", "int1", "icebp", "hlt", "ud"):
		return x86.Trap
	case is("syscall", "sysenter", "int"):
		return x86.System
	default:
		return x86.Next
	}
}
