package sites

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

// withProbes returns the image with probes planted. Each trampoline runs a
// prologue, if one is given for it. They lie in a new segment, whose header
// replaces that of a note.
func (f *fixture) withProbes(t testing.TB, probes []Probe, prologues ...[]byte) []byte {
	t.Helper()
	const pageSize = 4096
	var room uint64
	var programs []elf.Prog64
	for _, p := range f.Progs {
		room = max(room, (p.Vaddr+p.Memsz+pageSize)&^(pageSize-1))
		programs = append(programs, elf.Prog64{
			Type: uint32(p.Type), Flags: uint32(p.Flags), Off: p.Off, Vaddr: p.Vaddr, Paddr: p.Paddr,
			Filesz: p.Filesz, Memsz: p.Memsz, Align: p.Align,
		})
	}
	note := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_NOTE })
	if note < 0 {
		t.Fatalf("%s has no note", f.path)
	}
	parsed, _ := parseFile(f.image)
	image := append(bytes.Clone(f.image), make([]byte, -len(f.image)&(pageSize-1))...)
	start := len(image)
	here := func() uint64 { return room + uint64(len(image)-start) }
	for i, probe := range probes {
		address := parsed.codeAt(int(probe.Offset)).addressOf(int(probe.Offset))
		copy(image[probe.Offset:], bytes.Repeat([]byte{0xcc}, int(probe.Covers)))
		copy(image[probe.Offset:], jump(address, here()))
		if i < len(prologues) {
			image = append(image, prologues[i]...)
		}
		image = append(image, place(Detour{Code: probe.Code, Fixups: probe.Fixups}, address, here())...)
		image = append(image, jump(here(), address+uint64(probe.Covers))...)
	}
	programs = append(slices.Delete(programs, note, note+1), elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X), Off: uint64(start), Vaddr: room,
		Filesz: here() - room, Memsz: here() - room, Align: pageSize,
	})
	if _, err := binary.Encode(image[parsed.header.Phoff:], le, programs); err != nil {
		t.Fatal(err)
	}
	return image
}

// printing returns code that writes a byte to the standard output, and leaves
// the registers, the flags and the red zone as they were.
func printing(b byte) []byte {
	return []byte("\x48\x8d\x64\x24\x80" + // lea -128(%rsp),%rsp
		"\x50\x51\x52\x56\x57\x41\x53" + // push %rax, %rcx, %rdx, %rsi, %rdi and %r11
		"\x6a" + string(b) + "\x48\x89\xe6" + // push $b; mov %rsp,%rsi
		"\x6a\x01\x58\x89\xc7\x89\xc2\x0f\x05" + // write(1, %rsi, 1)
		"\x58\x41\x5b\x5f\x5e\x5a\x59\x58" + // pop
		"\x48\x8d\xa4\x24\x80\x00\x00\x00") // lea 128(%rsp),%rsp
}

// loopProbes returns the probes of the one loop in a function, which all its
// instructions have to agree on.
func (f *fixture) loopProbes(t *testing.T, name string) (probes []Probe) {
	t.Helper()
	p := newPlanner(t, f.stripped())
	for s := range sweep(f.image, f.extent(t, name)) {
		if b := p.graphAt(s.position).blockAt(s.position); b == nil || b.loop == nil {
			continue
		}
		got := ask(t, p, s.position)
		if probes != nil && !slices.Equal(offsetsOf(got), offsetsOf(probes)) {
			t.Errorf("%s has the probes %+v and %+v", name, probes, got)
		}
		probes = got
	}
	if len(probes) == 0 {
		t.Fatalf("%s has no probe", name)
	}
	return probes
}

// checkInLoop fails unless a probe lies between a backward branch and its target.
func (f *fixture) checkInLoop(t *testing.T, name string, probe Probe) {
	t.Helper()
	for s := range sweep(f.image, f.extent(t, name)) {
		if s.Flow == x86.Branch && (span{s.target(), s.end()}).holds(int(probe.Offset)) {
			return
		}
	}
	t.Errorf("%+v is outside the loop of %s", probe, name)
}

func TestProbesCountLoops(t *testing.T) {
	const laps = 1000
	for _, level := range []string{"-O0", "-O1", "-O2"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			f := build(t, "loops.c", "gcc", level)
			for _, name := range []string{"own_poll", "own_sum", "own_arms"} {
				probes := f.loopProbes(t, name)
				output := run(t, install(t, f.withProbes(t, probes, printing('r'), printing('i'))))
				// A loop that tests at its head passes there once more.
				runs, iterations := strings.Count(output, "r"), strings.Count(output, "i")
				if runs != 1 || iterations != laps && iterations != laps+1 {
					t.Errorf("%s: counted %d runs and %d iterations", name, runs, iterations)
				}
				if got, want := strings.TrimLeft(output, "ri"), run(t, f.path); got != want {
					t.Errorf("%s: printed %q, want %q", name, got, want)
				}
			}
			probes := f.loopProbes(t, "wait_for")
			f.checkInLoop(t, "wait_for", probes[len(probes)-1])
		})
	}
}

// survey asks about every instruction of some functions. It returns probes that
// do not overlap, and the percentage of the instructions that got any.
func (f *fixture) survey(t *testing.T, functions ...span) (probes []Probe, percent float64) {
	t.Helper()
	p, sites := newPlanner(t, f.image), find(t, f.image)
	rewritten := newBitmap(len(f.image))
	for offset, site := range sites {
		rewritten.addSpan(span{int(offset) - int(site.Detour.Back), int(offset) + int(site.Length)})
	}
	var samples, served, nearby int
	var latest *block
	var answer []Probe
	byOffset := map[uint64]Probe{}
	for _, fn := range functions {
		for s := range sweep(f.image, fn) {
			if s.Flow == x86.Trap || isNop(&s.Inst) {
				continue // padding
			}
			g := p.graphAt(s.position)
			b := g.blockAt(s.position)
			if b != latest { // the answers for one block are the same, and take time in a long one
				latest, answer = b, ask(t, p, s.position)
			}
			if samples++; len(answer) == 0 {
				continue
			}
			served++
			if home := g.blockAt(int(answer[len(answer)-1].Offset)); home == b || b.loop != nil && home.loop == b.loop {
				nearby++
			}
			for _, probe := range answer {
				byOffset[probe.Offset] = probe
			}
		}
	}
	end := 0
	for _, offset := range slices.Sorted(maps.Keys(byOffset)) {
		probe := byOffset[offset]
		if rewritten.intersects(probe.cover()) {
			t.Errorf("%+v overlaps a site", probe)
		}
		if int(offset) >= end {
			probes, end = append(probes, probe), probe.cover().end
		}
	}
	percent = 100 * float64(served) / float64(samples)
	t.Logf("%.1f%% of %d instructions get one of %d probes, %.1f%% in their own block or loop",
		percent, samples, len(byOffset), 100*float64(nearby)/float64(samples))
	return probes, percent
}

// functions returns the extents of the symbols whose names have a prefix.
func (f *fixture) functions(prefix string) (extents []span) {
	for _, s := range f.symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 && strings.HasPrefix(s.Name, prefix) {
			start := int(f.offset(s.Value))
			extents = append(extents, span{start, start + int(s.Size)})
		}
	}
	return extents
}

// checkRunsThroughProbes plants all the probes of some functions at once.
func (f *fixture) checkRunsThroughProbes(t *testing.T, functions []span, leastPercent float64, arguments ...string) {
	t.Helper()
	probes, percent := f.survey(t, functions...)
	if !(percent >= leastPercent) {
		t.Errorf("that is under %v%%", leastPercent)
	}
	if got, want := run(t, install(t, f.withProbes(t, probes)), arguments...), run(t, f.path, arguments...); got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
}

func TestCProgramRunsThroughProbes(t *testing.T) {
	t.Parallel()
	f := build(t, "program.c", "gcc", "-O2", "-static", "-pthread")
	f.checkRunsThroughProbes(t, f.functions(""), 90)
}

func TestGoProgramRunsThroughProbes(t *testing.T) {
	t.Setenv("CGO_ENABLED", "0")
	f := build(t, "goloops", "go", "build", "-buildvcs=false", "-ldflags=-w")
	probes := f.loopProbes(t, "main.spin")
	f.checkInLoop(t, "main.spin", probes[len(probes)-1])
	f.checkRunsThroughProbes(t, f.functions(""), 90)
}

func TestPythonRunsThroughProbes(t *testing.T) {
	t.Parallel()
	const script = `
import json, re
words = {str(i * i): [i / 3, None] for i in range(5000)}
try:
    words["none"]
except KeyError as error:
    print(error, sum(map(len, re.findall("1[0-4]+", json.dumps(sorted(words.items()))))), 7**500)
`
	f := open(t, objdumptest.Executable(t, "python3"))
	interpreter := f.functions("_PyEval_EvalFrameDefault")
	if len(interpreter) == 0 && os.Getenv("CI") != "true" {
		t.Skip("this Python keeps its interpreter in a library")
	}
	t.Run("interpreter", func(t *testing.T) { f.checkRunsThroughProbes(t, interpreter, 90, "-I", "-c", script) })
	t.Run("exports", func(t *testing.T) { f.checkRunsThroughProbes(t, f.functions(""), 90, "-I", "-c", script) })
}

// V8 would map its builtins a second time, out of reach of these trampolines.
func TestNodeRunsThroughProbes(t *testing.T) {
	objdumptest.Long(t)
	const script = `
let sum = 0;
for (let i = 0; i < 2e4; i++) {
  try {
    sum += JSON.parse(JSON.stringify([i, 1].map(String).sort())).join().replace(/1+/, "").length;
    if (i % 999 == 0) [0].forEach(() => { throw i; });
  } catch (thrown) {
    sum += thrown;
  }
}
Promise.resolve(sum).then(console.log);
`
	f := open(t, objdumptest.Executable(t, "node"))
	functions := append(f.functions("Builtins_"), f.functions("_ZN2v88internal4Heap")...)
	f.checkRunsThroughProbes(t, functions, 80, "--no-short-builtin-calls", "-e", script)
}

// The routines that do the work have no symbols, but lie before those that wrap them.
func TestOpenSSLRunsThroughProbes(t *testing.T) {
	t.Parallel()
	f, openssl := open(t, objdumptest.Library(t, "libcrypto.so.3")), objdumptest.Tool(t, "openssl")
	var routines []span
	hashes := span{f.extent(t, "SHA1_Transform").start - 32<<10, f.extent(t, "SHA512_Transform").end}
	for fn := range describedRanges(t, f).within(hashes) {
		routines = append(routines, fn.span)
	}
	probes, percent := f.survey(t, routines...)
	if !(percent >= 90) {
		t.Error("that is under 90%")
	}
	library := filepath.Join(t.TempDir(), "libcrypto.so.3")
	if err := os.WriteFile(library, f.withProbes(t, probes), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, hash := range []string{"-sha1", "-sha256", "-sha512"} {
		patched := exec.Command(openssl, "dgst", hash, f.path)
		patched.Env = append(os.Environ(), "LD_PRELOAD="+library)
		got, err := patched.CombinedOutput()
		if want := run(t, openssl, "dgst", hash, f.path); err != nil || string(got) != want {
			t.Errorf("printed %q (%v), want %q", got, err, want)
		}
	}
}

func TestSearchByOperandFindsAllReferences(t *testing.T) {
	t.Parallel()
	for _, path := range []string{objdumptest.Library(t, "libc.so.6"), objdumptest.Executable(t, "python3")} {
		tr := newPlanner(t, open(t, path).image).tracer
		code := tr.code[0]
		for start := code.start; start < code.end; start += (code.end-code.start)/8 + 1 {
			s, wanted := span{start, min(start+70000, code.end)}, newBitmap(len(tr.image))
			wanted.addSpan(s)
			got := slices.SortedFunc(tr.referencesTo(s), func(a, b reference) int { return a.from - b.from })
			if got, want := slices.Compact(got), slices.Collect(tr.references(wanted)); !slices.Equal(got, want) {
				t.Errorf("%s: found %d references to %+v, want %d", path, len(got), s, len(want))
			}
		}
	}
}

// BenchmarkFirstProbe measures what a guest waits for. With "settled", the
// answer depends on a search of the whole file.
func BenchmarkFirstProbe(b *testing.B) {
	for name, path := range map[string]string{
		"python3": objdumptest.Executable(b, "python3"), "libcrypto": objdumptest.Library(b, "libcrypto.so.3"),
		"go": objdumptest.Executable(b, "go"), "node": objdumptest.Executable(b, "node"),
	} {
		f := open(b, path)
		functions := newPlanner(b, f.image).tracer.functions
		sample := functions[len(functions)/2].start
		if name == "python3" {
			sample = f.extent(b, "_PyEval_EvalFrameDefault").start // its largest function
		}
		for _, mode := range []string{"new", "asked", "settled"} {
			b.Run(name+"/"+mode, func(b *testing.B) {
				var p *Planner
				before := liveHeap()
				for b.Loop() {
					p = newPlanner(b, f.image)
					if mode != "new" {
						p.Probes(uint64(sample))
					}
					if mode == "settled" {
						p.tracer.settleFunction(&function{span: span{sample, sample + 256}})
					}
				}
				b.ReportMetric((liveHeap()-before)/1e6, "MB-retained")
				runtime.KeepAlive(p)
			})
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
