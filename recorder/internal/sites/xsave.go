package sites

import (
	"bytes"

	"github.com/reprise-faas/reprise/internal/x86"
)

// xsaveDetour accepts "xsave disp8(%rsp)" where only moves lie between it and a call, so that the
// stub's code after it may change the flags.
func (t *tracer) xsaveDetour(site Site) (Detour, bool) {
	const length, baseIsRSP, store, load = 5, 0x24, 0x89, 0x8b
	position := int(site.Offset)
	if site.Length != length || t.tracedAt(position).SIB != baseIsRSP {
		return Detour{}, false
	}
	for next := position + length; ; {
		inst := t.tracedAt(next)
		if !inst.Is(x86.MapPrimary, store) && !inst.Is(x86.MapPrimary, load) {
			return Detour{Covers: length, Code: bytes.Clone(t.image[position:][:length])}, inst.Flow == x86.Call
		}
		next += int(inst.Len)
	}
}
