package cpu

import (
	"slices"
	"sync"
)

// A Word is one register of one cpuid leaf.
type Word struct {
	Leaf, Subleaf uint32
	Register      uint32 // eax, ebx, ecx or edx, from 0
}

// A Mask lists the bits of a Word that a guest may see.
type Mask struct {
	Word
	Keep uint32
}

const (
	eax = iota
	ebx
	ecx
	edx
)

const extended = 0x80000000

// portable is what a guest is offered where the host has it: x86-64-v3 and the cryptographic
// instructions that Intel's and AMD's servers have in common. Whatever else these words announce
// is hidden, since it is rare, is not deterministic (rdrand, rtm), or writes state that varies
// with the kernel's scheduling (xsavec, xsaveopt).
var portable = []struct {
	Word
	features map[int]string
	harmless uint32 // bits that announce no instruction
}{
	{Word{1, 0, ecx}, map[int]string{
		0: "sse3", 1: "pclmulqdq", 9: "ssse3", 12: "fma", 13: "cx16", 19: "sse4_1", 20: "sse4_2",
		22: "movbe", 23: "popcnt", 25: "aes", 26: "xsave", 28: "avx", 29: "f16c",
	}, 1<<21 | 1<<27 | 1<<31}, // x2apic, osxsave, hypervisor
	{Word{7, 0, eax}, nil, 0},
	{Word{7, 0, ebx}, map[int]string{
		0: "fsgsbase", 3: "bmi1", 5: "avx2", 8: "bmi2", 19: "adx", 23: "clflushopt", 29: "sha_ni",
	}, 1 << 9}, // erms
	{Word{7, 0, ecx}, nil, 0},
	{Word{7, 0, edx}, nil, 1 << 4}, // fsrm
	{Word{7, 1, eax}, nil, 0},
	{Word{7, 1, edx}, nil, 0},
	{Word{0xd, 0, eax}, nil, 0b111}, // x87, SSE and AVX state
	{Word{0xd, 1, eax}, nil, 0},
	{Word{extended + 1, 0, ecx}, map[int]string{0: "lahf_lm", 5: "abm", 8: "prefetchw"}, 1<<1 | 1<<22}, // topology
	{Word{extended + 8, 0, ebx}, nil, 0},
}

// PortableMasks returns the masks that reduce this processor's cpuid to the portable features.
func PortableMasks() []Mask {
	var masks []Mask
	for _, w := range portable {
		keep := w.harmless
		for bit := range w.features {
			keep |= 1 << bit
		}
		masks = append(masks, Mask{w.Word, keep})
	}
	return masks
}

// Features returns the names of the portable features that this processor has, sorted.
var Features = sync.OnceValue(func() []string {
	var names []string
	for _, w := range portable {
		if w.features == nil {
			continue
		}
		value := w.read()
		for bit, name := range w.features {
			if value&(1<<bit) != 0 {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
})

// Missing returns those of the named features that this processor lacks.
func Missing(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains(Features(), name)
	})
}

func (w Word) read() uint32 {
	if highest, _, _, _ := cpuid(w.Leaf&extended, 0); w.Leaf > highest {
		return 0
	}
	a, b, c, d := cpuid(w.Leaf, w.Subleaf)
	return [...]uint32{a, b, c, d}[w.Register]
}
