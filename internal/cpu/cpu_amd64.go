package cpu

func cpuid(leaf, subleaf uint32) (eax, ebx, ecx, edx uint32)

// Ticks reads the time-stamp counter.
func Ticks() uint64
