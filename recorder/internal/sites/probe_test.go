package sites

import (
	"bytes"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
)

func newPlanner(t testing.TB, image []byte) *Planner {
	t.Helper()
	p, err := NewPlanner(image)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// sweep yields the instructions of a stretch that holds no data.
func sweep(image []byte, s span) iter.Seq[step] {
	return func(yield func(step) bool) {
		for s.start < s.end {
			inst, err := x86.Decode(image[s.start:])
			if err != nil || !yield(step{inst, s.start}) {
				return
			}
			s.start += int(inst.Len)
		}
	}
}

// ask returns the probes for a sample, and checks what holds in any file.
func ask(t testing.TB, p *Planner, sample int) []Probe {
	t.Helper()
	probes := p.Probes(uint64(sample))
	if len(probes) > 2 || len(probes) == 2 && probes[0].cover().overlaps(probes[1].cover()) {
		t.Fatalf("%#x gets %+v", sample, probes)
	}
	for _, probe := range probes {
		image := p.tracer.image
		run := slices.Collect(sweep(image, probe.cover()))
		for i, s := range run {
			if _, isSite := classify(&s.Inst, 0); isSite || s.Flow == x86.Jump && i < len(run)-1 {
				t.Fatalf("%+v covers %+v", probe, s)
			}
		}
		if run[0].Len != probe.First {
			t.Fatalf("%+v starts with %+v", probe, run[0])
		}
		detour := Detour{probe.Covers, probe.Covers, probe.Code, probe.Fixups}
		checkEquivalent(t, image, Site{Offset: uint64(probe.cover().end), Detour: detour})
	}
	return probes
}

func offsetsOf(probes []Probe) (offsets []uint64) {
	for _, probe := range probes {
		offsets = append(offsets, probe.Offset)
	}
	return offsets
}

func TestChoiceOfProbes(t *testing.T) {
	for name, flags := range linkings {
		t.Run(name, func(t *testing.T) {
			f := build(t, "probes.S", "gcc", flags...)
			labels, image := f.labels(), f.stripped()
			for label, from := range labels {
				rule, ok := strings.CutPrefix(label, "from_")
				if !ok {
					continue
				}
				var want []uint64
				for _, choice := range []string{"first_", "second_"} {
					if offset, ok := labels[choice+rule]; ok {
						want = append(want, offset)
					}
				}
				p := newPlanner(t, image)
				for s := range sweep(image, span{int(from), int(labels["to_"+rule])}) {
					if got := offsetsOf(ask(t, p, s.position)); !slices.Equal(got, want) {
						t.Errorf("%s: %#x gets probes at %#x, want %#x", rule, s.position, got, want)
						break
					}
				}
			}
			for _, offset := range []uint64{0, labels["first_spin"] + 1, labels["flag"], uint64(len(image)), math.MaxUint64} {
				if probes := newPlanner(t, image).Probes(offset); probes != nil {
					t.Errorf("%#x is no instruction, but gets %+v", offset, probes)
				}
			}
		})
	}
}

func TestNoProbesInCodeThatTheLoaderChanges(t *testing.T) {
	source := filepath.Join(t.TempDir(), "textrel.s")
	if err := os.WriteFile(source, []byte("here: movabs $here, %rax\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	f := build(t, "probes.S", "gcc", "-nostdlib", "-static-pie", "-Wl,-z,notext", source)
	if probes := newPlanner(t, f.image).Probes(f.labels()["from_spin"]); probes != nil {
		t.Errorf("got %+v", probes)
	}
}

func TestPlannerOfOtherFile(t *testing.T) {
	if _, err := NewPlanner([]byte("#!/bin/sh\n")); !errors.Is(err, ErrNotELF) {
		t.Errorf("got %v", err)
	}
}

func TestGoProbesDoNotFault(t *testing.T) {
	const (
		check = "\x84\x00"                     // test %al,(%rax)
		load  = "\x48\x8b\x98\x00\x01\x00\x00" // mov 256(%rax),%rbx
		next  = "\x48\x8b\x80\x00\x01\x00\x00" // mov 256(%rax),%rax
		ret   = "\xc3"
	)
	for name, c := range map[string]struct {
		code string
		want []uint64
	}{
		"unchecked":           {load + ret, nil},
		"stack":               {"\x48\x8b\x44\x24\x08" + ret, []uint64{0}},
		"checked":             {check + load + ret, []uint64{2}},
		"another is checked":  {"\x84\x01" + load + ret, nil},
		"prefetched":          {"\x0f\x18\x00" + load + ret, nil},
		"changed":             {check + "\x91" + load + ret, nil},
		"second byte changed": {check + "\x88\xcc" + load + ret, nil},
		"check is skipped":    {"\x74\x02" + check + load + ret, nil},
		"division":            {"\x48\xf7\x74\x24\x08" + ret, nil},
		"string":              {"\x48\xa5\x48\xa5\x48\xa5" + ret, nil},
		"constant in a loop":  {load + "\xeb\xf7", []uint64{0}},
		"changing in a loop":  {next + "\xeb\xf7", nil},
		"changing index":      {"\x48\x8b\x4c\xc8\x08\xeb\xf9", nil},
	} {
		p := newPlanner(t, minimalELF([]byte(c.code)))
		code := p.tracer.code[0].span
		p.tracer.isGo, p.tracer.functions = true, functionTable{{span: code}}
		got := offsetsOf(ask(t, p, code.start))
		for i := range got {
			got[i] -= uint64(code.start)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got probes at %d, want %d", name, got, c.want)
		}
	}
}

func probeSeeds(t testing.TB) [][]byte {
	return append(seeds(t), build(t, "probes.S", "gcc", append(smallLinking, "-static")...).image)
}

// askEverywhere returns how many offsets, from one on, get a probe.
func askEverywhere(t testing.TB, image []byte, from, count int) (served int) {
	if p, err := NewPlanner(image); err == nil {
		for i := range count {
			served += min(1, len(ask(t, p, from+i)))
		}
	}
	return served
}

func TestProbesOfDamagedFiles(t *testing.T) {
	random, served := rand.New(rand.NewPCG(3, 4)), 0
	for _, seed := range probeSeeds(t) {
		for range 30 {
			image := bytes.Clone(seed)
			for range 1 + random.IntN(32) {
				image[random.IntN(len(image))] = byte(random.Uint32())
			}
			served += askEverywhere(t, image, 0, len(image))
		}
	}
	if served == 0 {
		t.Error("no probes")
	}
}

func FuzzProbes(f *testing.F) {
	for _, seed := range probeSeeds(f) {
		f.Add(seed, 100)
	}
	f.Fuzz(func(t *testing.T, image []byte, from int) { askEverywhere(t, image, from, 512) })
}
