package sites

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

func TestSitesAmongLookalikes(t *testing.T) {
	for name, flags := range linkings {
		t.Run(name, func(t *testing.T) {
			f := build(t, "lookalikes.S", "gcc", flags...)
			for _, image := range [][]byte{f.stripped(), f.withoutSections()} {
				sites := find(t, image)
				for label, offset := range f.labels() {
					if !strings.HasPrefix(label, "site_") {
						continue
					}
					site := sites[offset]
					description := "site_" + site.Kind.String() + "_"
					if !strings.HasPrefix(label+"_", description) {
						t.Errorf("%s: got %+v", label, site)
					}
					delete(sites, offset)
				}
				for _, site := range sites {
					t.Errorf("false site %+v", site)
				}
			}
		})
	}
}

// minimalELF returns a program that consists of code, and starts at its first byte.
func minimalELF(code []byte) []byte {
	const base, headers = 0x400000, 64 + 56
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64),
		Entry: base + headers, Phoff: 64, Phentsize: 56, Phnum: 1,
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	image, _ := binary.Append(nil, le, header)
	image, _ = binary.Append(image, le, elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X),
		Off: headers, Vaddr: base + headers, Filesz: uint64(len(code)),
	})
	return append(image, code...)
}

func TestNotELF(t *testing.T) {
	good := minimalELF([]byte("\x0f\xa2\xc3"))
	if sites := find(t, good); len(sites) != 1 {
		t.Fatalf("the sound file has sites %+v", sites)
	}
	changed := func(offset int, b byte) []byte {
		image := bytes.Clone(good)
		image[offset] = b
		return image
	}
	for name, image := range map[string][]byte{
		"empty":      nil,
		"script":     []byte("#!/bin/sh\n" + strings.Repeat("true\n", 50)),
		"32-bit":     changed(elf.EI_CLASS, byte(elf.ELFCLASS32)),
		"big-endian": changed(elf.EI_DATA, byte(elf.ELFDATA2MSB)),
		"arm64":      changed(18, byte(elf.EM_AARCH64)),
		"cut off":    good[:100],
	} {
		if _, err := Find(image); !errors.Is(err, ErrNotELF) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// Tables of constants are as good as random. Here each has its address taken,
// and holds the bytes of a site.
func TestRandomTablesAreNotCode(t *testing.T) {
	const tables, tableLen, leaLen = 2000, 256, 7
	random := rand.NewChaCha8([32]byte{})
	var code []byte
	for i := range tables {
		distance := (tables-i-1)*leaLen + 1 + i*tableLen
		code = le.AppendUint32(append(code, 0x48, opLEA, 0x3d), uint32(distance))
	}
	code = append(code, 0xc3)
	for range tables {
		table := make([]byte, tableLen)
		_, _ = random.Read(table)
		copy(table[64:], "\x0f\xa2")
		code = append(code, table...)
	}
	if sites := find(t, minimalELF(code)); len(sites) != 0 {
		t.Errorf("false sites %+v", sites)
	}
}

// Every guess here runs to the end of the file before it proves wrong.
func TestTangledCodeIsRefused(t *testing.T) {
	const guesses, leaLen = 4000, 7
	var code []byte
	for i := range guesses {
		code = le.AppendUint32(append(code, 0x48, opLEA, 0x3d), uint32((guesses-i-1)*leaLen+1+i))
	}
	code = append(code, 0xc3)
	code = append(code, bytes.Repeat([]byte{0x50}, guesses)...)
	code = append(code, 0x0f, 0xa2, 0x06)
	if _, err := Find(minimalELF(code)); !errors.Is(err, errTangled) {
		t.Errorf("got %v", err)
	}
}

// Without page alignment, a file is mostly tables and code.
var smallLinking = []string{"-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro,--build-id=none"}

func seeds(t testing.TB) [][]byte {
	return [][]byte{
		build(t, "detours.S", "gcc", append(smallLinking, "-static")...).image,
		build(t, "detours.S", "gcc", append(smallLinking, "-static-pie", "-Wl,--export-dynamic")...).stripped(),
		build(t, "lookalikes.S", "gcc", append(smallLinking, "-static-pie", "-Wl,--hash-style=sysv")...).stripped(),
		minimalELF([]byte("\xb8\x27\x00\x00\x00\x74\x02\x0f\x05\x0f\xa2\xc3")),
		minimalGo(),
	}
}

// minimalGo returns a program with nothing but Go's function table to show its
// one function.
func minimalGo() []byte {
	const start = 0x400000 + 64 + 56
	const table, module = 16, 16 + goHeaderSize + 16
	contents := make([]byte, module+goModuleText+8)
	copy(contents, "\xc3\x0f\xa2\xc3")
	for offset, value := range map[int]uint64{
		table: goHeader120, table + goHeaderCount: 1, table + goHeaderFunctions: goHeaderSize,
		table + goHeaderSize: 1, table + goHeaderSize + 8: 4,
		module: start + table, module + goModuleNames: start + table, module + goModuleText: start,
	} {
		le.PutUint64(contents[offset:], value)
	}
	image := minimalELF(append(contents, goBuildInfo...))
	image[64+4] |= byte(elf.PF_W)
	return image
}

func TestDamagedFiles(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, seed := range seeds(t) {
		if len(find(t, seed)) == 0 {
			t.Errorf("seed %d has no sites", i)
		}
		for range 1000 {
			image := bytes.Clone(seed)
			for range 1 + random.IntN(16) {
				image[random.IntN(len(image))] = [...]byte{0, 0xff, 0x80, byte(random.Uint32())}[random.IntN(4)]
			}
			if random.IntN(8) == 0 {
				image = image[:random.IntN(len(image))]
			}
			if sites, err := Find(image); err == nil {
				checkSound(t, image, sites)
			}
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, image []byte) {
		if sites, err := Find(image); err == nil {
			checkSound(t, image, sites)
		}
	})
}

func BenchmarkFind(b *testing.B) {
	measure := func(b *testing.B, path string) {
		image, err := os.ReadFile(path)
		if err != nil {
			b.Fatal(err)
		}
		b.ReportAllocs()
		for b.Loop() {
			if _, err := Find(image); err != nil {
				b.Fatal(err)
			}
		}
	}
	for _, name := range []string{"libc.so.6", "libcrypto.so.3"} {
		b.Run(name, func(b *testing.B) { measure(b, objdumptest.Library(b, name)) })
	}
	for _, name := range []string{"python3", "node", "go"} {
		b.Run(name, func(b *testing.B) { measure(b, objdumptest.Executable(b, name)) })
	}
}
