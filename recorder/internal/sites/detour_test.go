package sites

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/x86"
)

// linkings are the ways to build a fixture written in assembly.
var linkings = map[string][]string{
	"fixed address": {"-nostdlib", "-static", "-Wl,--eh-frame-hdr"},
	"relocatable":   {"-nostdlib", "-static-pie"},
}

func TestChoiceOfDetour(t *testing.T) {
	for name, flags := range linkings {
		t.Run(name, func(t *testing.T) {
			f := build(t, "detours.S", "gcc", flags...)
			labels, sites := f.labels(), find(t, f.stripped())
			if len(sites) == 0 {
				t.Fatal("no sites")
			}
			for label, offset := range labels {
				rule, ok := strings.CutPrefix(label, "site_")
				if !ok {
					continue
				}
				var wantBack uint8
				if jump, ok := labels["jump_"+rule]; ok {
					wantBack = uint8(offset - jump)
				}
				if back := sites[offset].Detour.Back; back != wantBack {
					t.Errorf("%s: the jump is %d bytes back, want %d", rule, back, wantBack)
				}
			}
		})
	}
}

func TestNoDetoursInCodeThatTheLoaderChanges(t *testing.T) {
	source := filepath.Join(t.TempDir(), "textrel.s")
	if err := os.WriteFile(source, []byte("here: movabs $here, %rax\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f := build(t, "detours.S", "gcc", "-nostdlib", "-static-pie", "-Wl,-z,notext", source)
	for _, site := range find(t, f.stripped()) {
		if site.Kind == Syscall {
			t.Errorf("got %+v", site)
		}
	}
}

func TestRelocationKeepsTargets(t *testing.T) {
	instructions := []string{
		"\x31\xc0",                 // xor %eax,%eax
		"\x74\x80", "\x3e\x7f\x7f", // short branches
		"\x0f\x88\x00\x10\x00\x00",         // js
		"\x80\x3d\xf0\xff\xff\xff\x01",     // cmpb $1,-16(%rip)
		"\x48\x8d\x35\x00\x00\x10\x00",     // lea
		"\xc5\xfa\x6f\x05\x10\x00\x00\x00", // vmovdqu
	}
	rapid.Check(t, func(rt *rapid.T) {
		var f file
		var steps []step
		for _, code := range rapid.SliceOfN(rapid.SampledFrom(instructions), 3, 6).Draw(rt, "run") {
			inst, _ := x86.Decode([]byte(code))
			steps = append(steps, step{inst, len(f.image)})
			f.image = append(f.image, code...)
		}
		code, fixups, ok := f.relocate(steps)
		if !ok {
			rt.Fatal("the run was refused")
		}
		size := uint8(len(f.image))
		checkEquivalent(t, f.image, Site{Offset: uint64(size), Detour: Detour{size, size, code, fixups}})
	})
}

func TestRelocationRefusesOperandOutOfReach(t *testing.T) {
	f := file{image: []byte("\x74\x00" + "\x8b\x05\x00\x00\x00\x80")}
	branch, _ := x86.Decode(f.image)
	load, _ := x86.Decode(f.image[2:])
	if code, _, ok := f.relocate([]step{{branch, 0}, {load, 2}}); ok {
		t.Errorf("got % x", code)
	}
}

// Each trampoline here goes back to the syscall instruction, so the program
// must behave as it did before.
func TestProgramRunsThroughItsDetours(t *testing.T) {
	for _, compiler := range []string{"gcc", "musl-gcc"} {
		t.Run(compiler, func(t *testing.T) {
			t.Parallel()
			f := build(t, "program.c", compiler, "-O2", "-static", "-pthread")
			patched, room := bytes.Clone(f.image), f.labels()["trampolines"]
			for _, site := range find(t, f.stripped()) {
				if site.Kind != Syscall {
					continue
				}
				start := site.Offset - uint64(site.Detour.Back)
				copy(patched[start:], bytes.Repeat([]byte{0xcc}, int(site.Detour.Covers)))
				copy(patched[start:], jump(start, room))
				room += uint64(copy(patched[room:], place(site.Detour, start, room)))
				room += uint64(copy(patched[room:], jump(room, site.Offset)))
			}
			if bytes.Equal(patched, f.image) {
				t.Fatal("nothing was patched")
			}
			if got, want := run(t, install(t, patched)), run(t, f.path); got != want {
				t.Errorf("printed %q, want %q", got, want)
			}
		})
	}
}
