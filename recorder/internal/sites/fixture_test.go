package sites

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

// A fixture is an ELF file as debug/elf and objdump see it.
type fixture struct {
	*elf.File
	path    string
	image   []byte
	symbols []elf.Symbol
}

func open(t testing.TB, path string) *fixture {
	t.Helper()
	image, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		t.Fatal(err)
	}
	full, _ := parsed.Symbols()
	dynamic, _ := parsed.DynamicSymbols()
	return &fixture{parsed, path, image, append(full, dynamic...)}
}

// build runs a command that takes "-o FILE" and then its source.
func build(t testing.TB, source, tool string, arguments ...string) *fixture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fixture")
	run(t, objdumptest.Tool(t, tool), append(arguments, "-o", path, "./testdata/"+source)...)
	return open(t, path)
}

func run(t testing.TB, program string, arguments ...string) string {
	t.Helper()
	output, err := exec.Command(program, arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, arguments, err, output)
	}
	return string(output)
}

// stripped returns the image with its full symbol table disabled. Unlike
// strip, that leaves all offsets as they are.
func (f *fixture) stripped() []byte {
	image := bytes.Clone(f.image)
	for i, s := range f.Sections {
		if s.Type == elf.SHT_SYMTAB {
			le.PutUint32(image[le.Uint64(image[0x28:])+uint64(i)*64+4:], uint32(elf.SHT_NULL))
		}
	}
	return image
}

// withoutSections returns the image with no section headers.
func (f *fixture) withoutSections() []byte {
	image := bytes.Clone(f.image)
	clear(image[0x28:0x30])
	clear(image[0x3c:0x40])
	return image
}

// variants returns the image with less and less to go by.
func (f *fixture) variants() map[string][]byte {
	return map[string][]byte{"whole": f.image, "stripped": f.stripped(), "no sections": f.withoutSections()}
}

func (f *fixture) offset(address uint64) uint64 {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && address-p.Vaddr < p.Filesz {
			return address - p.Vaddr + p.Off
		}
	}
	return 0
}

// labels returns the file offset of each symbol.
func (f *fixture) labels() map[string]uint64 {
	labels := map[string]uint64{}
	for _, s := range f.symbols {
		labels[s.Name] = f.offset(s.Value)
	}
	return labels
}

// extent returns the file offsets of a function.
func (f *fixture) extent(t testing.TB, name string) span {
	t.Helper()
	for _, s := range f.symbols {
		if s.Name == name && s.Size > 0 {
			return span{int(f.offset(s.Value)), int(f.offset(s.Value) + s.Size)}
		}
	}
	t.Fatalf("%s has no function %s", f.path, name)
	return span{}
}

func find(t testing.TB, image []byte) map[uint64]Site {
	t.Helper()
	sites, err := Find(image)
	if err != nil {
		t.Fatal(err)
	}
	checkSound(t, image, sites)
	byOffset := map[uint64]Site{}
	for _, site := range sites {
		byOffset[site.Offset] = site
	}
	return byOffset
}

// install returns the path of an executable with the given contents. Another
// program writes it: a child that this one forks meanwhile would keep it open
// for writing, and so busy.
func install(t testing.TB, image []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "patched")
	if err := os.WriteFile(path+".data", image, 0o600); err != nil {
		t.Fatal(err)
	}
	run(t, "install", path+".data", path)
	return path
}

func jump(from, to uint64) []byte {
	return le.AppendUint32([]byte{opJump}, uint32(to-from-jumpLen))
}
