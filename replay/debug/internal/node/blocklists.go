//go:build linux && amd64

package node

import (
	"bytes"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const (
	evaluationSymbol = "_ZN2v88internal13DebugEvaluate14ContextBuilderC"
	blocklistSymbol  = "_ZN2v88internal7Isolate23LocalsBlockListCacheSet"
)

// A blocklistCall is where V8 notes, for each evaluation, which outer names it must not see. All such notes
// have one hash and stay until a full collection, so n conditions take time in proportion to n². The agent's
// conditions name nothing of the program's, and need no note. The zero value is for a V8 that has no such call.
type blocklistCall struct {
	addr uint64
	code []byte
}

func findBlocklistCall(v8 *image.Module, m *timeline.Memory) blocklistCall {
	const longest, throughTable = 15, "\xff\x15" // call [rip+offset], as in a library
	start, target := v8.SymbolStarting(evaluationSymbol), v8.SymbolStarting(blocklistSymbol)
	for pc := start; start != 0 && target != 0 && v8.SymbolAt(pc) == v8.SymbolAt(start); {
		code := m.Bytes(pc, longest)
		inst, err := x86.Decode(code)
		if err != nil {
			break
		}
		next := pc + uint64(inst.Len)
		if inst.Flow == x86.Call && inst.Target(pc) == target ||
			bytes.HasPrefix(code, []byte(throughTable)) && m.Uint64(next+uint64(int32(m.Uint32(pc+2)))) == target {
			return blocklistCall{pc, code[:inst.Len]}
		}
		pc = next
	}
	return blocklistCall{}
}

func (c blocklistCall) disable(d *diversion.Diversion) {
	const nop = 0x90
	if c.addr != 0 {
		d.Patch(c.addr, bytes.Repeat([]byte{nop}, len(c.code)))
	}
}

func (c blocklistCall) enable(d *diversion.Diversion) {
	if c.addr != 0 {
		d.Patch(c.addr, c.code)
	}
}
