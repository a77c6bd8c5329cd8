package sites

import (
	"debug/elf"
	"strconv"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

// A listing is what objdump says about a file, by file offset.
type listing struct {
	kinds   map[uint64]Kind
	targets map[uint64]bool // of direct branches and calls
}

func list(t *testing.T, f *fixture) listing {
	kinds := map[string]Kind{}
	for kind := Syscall; kind <= XSAVE; kind++ {
		kinds[kind.String()] = kind
	}
	l := listing{map[uint64]Kind{}, map[uint64]bool{}}
	for line := range objdumptest.Disassemble(t, f.path) {
		if kind, ok := kinds[line.Mnemonic]; ok {
			l.kinds[f.offset(line.Address)] = kind
		}
		if strings.HasPrefix(line.Mnemonic, "j") || line.Mnemonic == "call" {
			operand, _, _ := strings.Cut(line.Operands, " ")
			if target, err := strconv.ParseUint(operand, 16, 64); err == nil {
				l.targets[f.offset(target)] = true
			}
		}
	}
	return l
}

// checkNoFalseSites fails if objdump does not see a site, or sees a branch into
// the middle of its jump.
func (l listing) checkNoFalseSites(t *testing.T, sites map[uint64]Site) {
	t.Helper()
	for offset, site := range sites {
		if l.kinds[offset] != site.Kind {
			t.Errorf("objdump sees no %v at offset %#x", site.Kind, offset)
		}
		for i := uint8(1); i < site.Detour.Covers; i++ {
			if l.targets[offset-uint64(site.Detour.Back)+uint64(i)] {
				t.Errorf("a branch leads into the jump of the site at offset %#x", offset)
			}
		}
	}
}

// checkComplete fails if a site within s is missing, and returns how many there are.
func (l listing) checkComplete(t *testing.T, sites map[uint64]Site, s span, syscallsToo bool) (count int) {
	t.Helper()
	for offset, kind := range l.kinds {
		if s.holds(int(offset)) && (syscallsToo || kind != Syscall) {
			count++
			if sites[offset].Kind != kind {
				t.Errorf("missed the %v at offset %#x", kind, offset)
			}
		}
	}
	return count
}

// checkFunctions fails unless each of the functions has sites, and all were found.
func (l listing) checkFunctions(t *testing.T, f *fixture, sites map[uint64]Site, names ...string) {
	t.Helper()
	for _, name := range names {
		if l.checkComplete(t, sites, f.extent(t, name), true) == 0 {
			t.Errorf("%s has no site", name)
		}
	}
}

// checkShare fails if too few of the system calls have a detour.
func (l listing) checkShare(t *testing.T, sites map[uint64]Site, percent int) {
	t.Helper()
	var all, detoured int
	for offset, kind := range l.kinds {
		if kind == Syscall {
			all++
			if _, ok := sites[offset]; ok {
				detoured++
			}
		}
	}
	t.Logf("%d of %d system calls have a detour", detoured, all)
	if 100*detoured < percent*all {
		t.Errorf("that is under %d%%", percent)
	}
}

func everything(f *fixture) span { return span{0, len(f.image)} }

func forEachVariant(t *testing.T, f *fixture, check func(t *testing.T, l listing, sites map[uint64]Site)) {
	l := list(t, f)
	for name, image := range f.variants() {
		t.Run(name, func(t *testing.T) {
			sites := find(t, image)
			l.checkNoFalseSites(t, sites)
			check(t, l, sites)
		})
	}
}

func TestSystemLibraries(t *testing.T) {
	for name, functions := range map[string][]string{
		"libc.so.6":            {"read", "write", "recv", "send", "epoll_wait", "poll", "syscall", "clock_nanosleep"},
		"ld-linux-x86-64.so.2": nil,
		"ld-musl-x86_64.so.1":  {"syscall"},
		"libjpeg.so.62":        nil, // its cpuid instructions are outside every function
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := open(t, objdumptest.Library(t, name))
			forEachVariant(t, f, func(t *testing.T, l listing, sites map[uint64]Site) {
				l.checkComplete(t, sites, everything(f), false)
				l.checkFunctions(t, f, sites, functions...)
				l.checkShare(t, sites, 90)
			})
		})
	}
}

func TestOpenBLAS(t *testing.T) {
	objdumptest.Long(t)
	f := open(t, objdumptest.Library(t, "libopenblas.so.0"))
	forEachVariant(t, f, func(t *testing.T, l listing, sites map[uint64]Site) {
		l.checkComplete(t, sites, everything(f), false)
	})
}

// OpenSSL keeps tables among its code, where objdump sees sites too. All its
// real ones have an unwind record or a function symbol, and no table has.
func TestOpenSSL(t *testing.T) {
	check := func(t *testing.T, path string) {
		t.Parallel()
		f := open(t, path)
		l, described := list(t, f), describedRanges(t, f)
		for offset := range l.kinds {
			if described.at(int(offset)) == nil {
				delete(l.kinds, offset)
			}
		}
		for _, image := range f.variants() {
			sites := find(t, image)
			l.checkNoFalseSites(t, sites)
			if l.checkComplete(t, sites, everything(f), false) == 0 {
				t.Error("no sites")
			}
		}
	}
	t.Run("libcrypto", func(t *testing.T) { check(t, objdumptest.Library(t, "libcrypto.so.3")) })
	t.Run("node", func(t *testing.T) {
		objdumptest.Long(t)
		check(t, objdumptest.Executable(t, "node"))
	})
}

// describedRanges returns the file offsets of the function symbols, and of the
// unwind records that objdump finds.
func describedRanges(t *testing.T, f *fixture) functionTable {
	var ranges tracer
	add := func(address, size uint64) {
		offset := f.offset(address)
		ranges.functions = append(ranges.functions, function{span: span{int(offset), int(offset + size)}})
	}
	for _, s := range f.symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC {
			add(s.Value, s.Size)
		}
	}
	for line := range strings.Lines(run(t, objdumptest.Tool(t, "objdump"), "--dwarf=frames", "--dwarf=no-follow-links", f.path)) {
		if _, text, ok := strings.Cut(strings.TrimSpace(line), " pc="); ok {
			first, last, _ := strings.Cut(text, "..")
			start, _ := strconv.ParseUint(first, 16, 64)
			end, _ := strconv.ParseUint(last, 16, 64)
			add(start, end-start)
		}
	}
	ranges.mergeFunctions()
	return ranges.functions
}

func TestCPrograms(t *testing.T) {
	const bare = " -fno-asynchronous-unwind-tables"
	own := []string{"main", "own_constructor", "own_destructor", "own_in_table", "own_thread", "own_switch"}
	glibc := []string{"read", "write", "recv", "send", "syscall"}
	for command, functions := range map[string][]string{
		"gcc -O2":                               nil,
		"gcc -O2 -Wl,-z,noseparate-code" + bare: nil,
		"gcc -O2 -static":                       glibc,
		"gcc -O2 -static-pie":                   glibc,
		"musl-gcc -O2" + bare:                   nil,
		"musl-gcc -O2 -static":                  {"syscall", "getpid"},
		"musl-gcc -Os -static -fno-pie" + bare:  {"syscall", "getpid"},
		"musl-gcc -O0 -static" + bare:           {"syscall", "getpid"},
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			words := strings.Fields(command)
			f := build(t, "program.c", words[0], append(words[1:], "-pthread")...)
			labels := f.labels()
			forEachVariant(t, f, func(t *testing.T, l listing, sites map[uint64]Site) {
				l.checkFunctions(t, f, sites, own...)
				l.checkFunctions(t, f, sites, functions...)
				l.checkShare(t, sites, 75) // code that nothing refers to is not traced
				if end, ok := labels["__cp_end"]; ok && sites[end-syscallLen].Kind != Syscall {
					t.Error("musl's cancellable system call has no detour")
				}
			})
		})
	}
}

func TestGoPrograms(t *testing.T) {
	for name, c := range map[string]struct {
		cgo   string
		flags []string
	}{
		"static":   {"0", nil},
		"PIE":      {"0", []string{"-buildmode=pie"}},
		"cgo":      {"1", nil},
		"cgo, PIE": {"1", []string{"-buildmode=pie"}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.cgo == "1" {
				objdumptest.Tool(t, "gcc")
			}
			t.Setenv("CGO_ENABLED", c.cgo)
			f := build(t, "goprogram", "go", append([]string{"build", "-buildvcs=false", "-ldflags=-w"}, c.flags...)...)
			forEachVariant(t, f, func(t *testing.T, l listing, sites map[uint64]Site) {
				l.checkComplete(t, sites, everything(f), false)
				l.checkFunctions(t, f, sites, "runtime.futex.abi0", "runtime.usleep.abi0", "runtime.nanotime1.abi0")
				l.checkShare(t, sites, 100)
			})

			parsed, err := parseFile(f.withoutSections())
			if err != nil {
				t.Fatal(err)
			}
			want := f.extent(t, "main.main")
			if fn := newTracer(parsed).functions.at(want.end - 1); fn == nil || fn.start != want.start {
				t.Errorf("the function table gives %+v for main.main, want %+v", fn, want)
			}
		})
	}
}
