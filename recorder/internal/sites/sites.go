// Package sites finds the instructions of an ELF file that the recorder
// rewrites: system calls, which get a detour into the stub, and those whose
// result differs from run to run, which are replaced by a trap.
//
// Both kinds of mistake are fatal. The bytes of such an instruction also occur
// inside longer ones and in tables that libraries keep among their code, and
// rewriting those corrupts the program; a site that is missed makes replay
// diverge. So a match of the bytes counts only once a trace, which decodes
// along branches from a place known to be code, has arrived at it. The guest
// waits meanwhile, so as little as possible is traced:
//
//  1. The code is searched for the bytes of each kind of site (match.go).
//  2. Unwind tables, symbols and Go's function table give the extents of
//     functions (functions.go). Those that hold a match are traced (trace.go).
//  3. What lies between the functions is a gap. If a match is in one, the file
//     is searched for references to gaps, and these are traced too
//     (references.go).
//  4. Each system call gets the best detour that is safe (detour.go), which
//     depends on where its function can be entered (entrances.go).
//
// An address that is only taken, not branched to, may be a callback or a
// table. It is a guess: its trace is undone unless all that it reaches looks
// like code (plausible.go).
//
// A [Planner] answers a later question: where to count the passes of a thread
// that runs for long without an event. It traces only the function in which the
// thread was seen, divides it into blocks (graph.go), finds its small loops
// (loops.go), and goes through the blocks that would serve (probe.go) until one
// has instructions that a jump can replace (cover.go).
//
// [SourceNames] lists the files that a program was compiled from, by Go's
// function table or by DWARF's line tables (linetable.go).
//
// Positions are file offsets, of type int. Virtual addresses are uint64, and
// are translated as soon as they are read.
package sites

import "errors"

// Version identifies the analysis, and is part of the key under which its
// results are cached. It changes whenever Find or SourceNames may give another result.
const Version = 5

// MaxCode is the greatest length of [Detour.Code] and [Probe.Code].
const MaxCode = 48

// ErrNotELF means that a file is no x86-64 ELF file.
var ErrNotELF = errors.New("not an x86-64 ELF file")

var errTangled = errors.New("code is too tangled to trace")

// Kind says which instruction stands at a site.
type Kind uint8

// The kinds of site.
const (
	Syscall Kind = iota + 1
	CPUID
	RDTSC
	RDTSCP
	RDRAND
	RDSEED
	RDPID
	XGETBV
	// XSAVE is only the form with which glibc's loader binds a symbol. It tells which registers the
	// processor takes for unused, and that may change with any context switch.
	XSAVE
)

// String returns the instruction's mnemonic.
func (k Kind) String() string {
	if k < Syscall || k > XSAVE {
		return "unknown"
	}
	return [...]string{"syscall", "cpuid", "rdtsc", "rdtscp", "rdrand", "rdseed", "rdpid", "xgetbv", "xsave"}[k-Syscall]
}

// Site is an instruction to rewrite.
type Site struct {
	Offset uint64 // file offset of the instruction's first byte, prefixes included
	Kind   Kind
	Length uint8
	Detour Detour // for Syscall; and for XSAVE, where the jump replaces the site
}

// Detour says how to reach the recorder instead of a syscall instruction,
// which is too short to hold a jump. The jump overwrites instructions before
// it, and leads to a trampoline that runs Code and then enters the recorder.
// The syscall instruction stays intact, so a path that misses the jump still
// works. The detours of a file never overlap.
type Detour struct {
	// Back is how many bytes before the site the five-byte jump is written.
	Back uint8
	// Covers is the length of the whole instructions that the jump overwrites:
	// at least five, and at most Back.
	Covers uint8
	// Code does what the instructions from the jump up to the site do. It is
	// assembled for the address of the jump.
	Code []byte
	// Fixups has bit i set if Code[i:i+4] is a rel32. To run Code elsewhere,
	// add the address of the jump minus the new address to each.
	Fixups uint64
}

// Find returns the sites of an executable or shared library, sorted by offset.
// System calls that have no safe detour are left out.
//
// The image is the whole file. It need not be trustworthy, and the result does
// not refer to it. A file that no linker would write may get an error other
// than ErrNotELF.
func Find(image []byte) ([]Site, error) {
	t, matches, err := analyze(image)
	if err != nil {
		return nil, err
	}
	var sites []Site
	for _, match := range matches {
		site, ok := t.siteAt(match)
		if ok && site.Kind == Syscall {
			site.Detour, ok = t.detour(site)
		} else if ok && site.Kind == XSAVE {
			site.Detour, ok = t.xsaveDetour(site)
		}
		if ok {
			sites = append(sites, site)
		}
	}
	if t.exhausted() {
		return nil, errTangled
	}
	return sites, nil
}

// analyze returns the matches in a file, and a tracer that has traced all that
// is needed to judge them.
func analyze(image []byte) (*tracer, []int, error) {
	f, err := parseFile(image)
	if err != nil {
		return nil, nil, err
	}
	matches := f.matches()
	if len(matches) == 0 {
		return &tracer{}, nil, nil
	}
	t := newTracer(f)
	for _, match := range matches {
		t.traceFunctionAt(match)
	}
	t.followReferences(matches)
	t.settleEntrances(matches)
	return t, matches, nil
}
