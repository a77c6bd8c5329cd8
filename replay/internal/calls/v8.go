//go:build linux && amd64

package calls

import (
	"cmp"
	"sort"
	"strings"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// v8 follows JavaScript. However a function is compiled, its frame begins with the context in rsi and
// then the function in rdi. Offsets come from the constants that Node.js has for post-mortem debuggers.
type v8 struct {
	module *image.Module

	functionShared, sharedName, sharedScript, scriptName, scriptSource uint64
	typeShared, typeScopeInfo, typeScript                              uint16

	entering     *translate.Tap
	afterContext map[uint64]uint8 // by address, how many instructions ago rsi was pushed
	functions    map[uint64]int32 // by their SharedFunctionInfo, which only a full collection moves
	newlines     map[string][]int // by script, where each line after the first begins
}

// What those constants have said since Node.js 12.
const (
	mapType, stringLength, stringContent = 12, 12, 16
	firstNonString                       = 128
	stringShape, stringOneByte           = 7, 8
	flatString, consString, thinString   = 0, 1, 5
	scopeLocals, scopeFirstVariable      = 24, 32
	maxInlinedNames                      = 75
	maxScript                            = 4 << 20
)

// isBuiltin reports whether a function is V8's own compiled code, which jumps where others call.
func isBuiltin(f image.Function) bool {
	return strings.HasPrefix(f.Symbol, "Builtins_") || strings.HasPrefix(f.Symbol, "v8_Default_embedded_blob")
}

func openV8(t *Tracer, m *image.Module) *v8 {
	collector := m.SymbolStarting("_ZN2v88internal4Heap24PerformGarbageCollectionE")
	if collector == 0 {
		return nil
	}
	memory, lacking := t.memory(), false
	constant := func(prefix string) uint64 {
		addr := m.SymbolStarting("v8dbg_" + prefix)
		lacking = lacking || addr == 0
		return uint64(memory.Uint32(addr))
	}
	v := &v8{
		module: m, afterContext: map[uint64]uint8{}, functions: map[uint64]int32{}, newlines: map[string][]int{},
		functionShared: constant("class_JSFunction__shared__"), sharedName: constant("class_SharedFunctionInfo__name_or_scope_info__"),
		sharedScript: constant("class_SharedFunctionInfo__script"), scriptName: constant("class_Script__name__"),
		scriptSource: constant("class_Script__source__"), typeShared: uint16(constant("type_SharedFunctionInfo__")),
		typeScopeInfo: uint16(constant("type_ScopeInfo__")), typeScript: uint16(constant("type_Script__")),
	}
	if lacking || constant("SmiShiftSize") == 0 {
		t.stage.Remark("only native functions are traced: this build of V8 compresses its pointers, or lacks the v8dbg constants")
		return nil
	}
	v.entering = newTap(entersJavaScript, 0, translate.Register(rbp), translate.Register(rsi), translate.Field(rdi, int32(v.functionShared)-1))
	t.taps.tapFreeing(m, collector, rsi)
	return v
}

func (v *v8) tap(pc uint64, inst *x86.Inst) *translate.Tap {
	const opPush, opMove, opStoreConstant, mostBetween = 0x50, 0x8b, 0xc7, 2
	switch next, distance := pc+uint64(inst.Len), v.afterContext[pc]; {
	case inst.Len == 1 && inst.Opcode == opPush+rsi:
		v.afterContext[next] = 1
	case distance == 0:
	case inst.Len == 1 && inst.Opcode == opPush+rdi:
		return v.entering
	case distance <= mostBetween && (inst.Opcode == opMove || inst.Opcode == opStoreConstant): // as to reset the function's age
		v.afterContext[next] = distance + 1
	}
	return nil
}

func (v *v8) enter(t *Tracer, values []uint64) {
	sp, bp, context, shared := values[0], values[1], values[2], values[3]
	if sp != bp-8 || context&1 == 0 {
		return
	}
	function, known := v.functions[shared]
	if !known {
		function = v.describe(t, heap{t.memory()}, shared)
		v.functions[shared] = function
	}
	if function != 0 {
		t.leave(int64(sp))
		v.leave(t, bp)
		t.enterScript(int64(bp), function)
	}
}

func (v *v8) leave(t *Tracer, sp uint64) {
	s := len(t.lane.scripts)
	for s > 0 && t.lane.scripts[s-1].place <= int64(sp) {
		s--
	}
	t.truncateScripts(s)
}

func (v *v8) collect(collector uint64) {
	const scavenger = 0
	if uint32(collector) != scavenger {
		clear(v.functions)
	}
}

// describe returns 0 for what is not a function.
func (v *v8) describe(t *Tracer, h heap, shared uint64) int32 {
	if h.kind(shared) != v.typeShared {
		return 0
	}
	f, start := Function{Language: JavaScript}, -1
	if name := h.field(shared, v.sharedName); h.kind(name) == v.typeScopeInfo {
		f.Name, start = h.readScope(name)
	} else {
		f.Name = h.text(name, maxName)
	}
	if script := h.field(shared, v.sharedScript); h.kind(script) == v.typeScript {
		f.File = strings.TrimPrefix(h.text(h.field(script, v.scriptName), maxName), "file://")
		f.Line = v.lineAt(h, script, f.File, start)
	}
	f.Name = cmp.Or(f.Name, "(anonymous)")
	return t.Intern(f)
}

// lineAt returns 0 if the script's text is not in the heap, as that of Node's own modules is not.
func (v *v8) lineAt(h heap, script uint64, path string, position int) (line int) {
	newlines, known := v.newlines[path]
	if !known && path != "" {
		index := 0
		for _, r := range h.text(h.field(script, v.scriptSource), maxScript) {
			if index++; r == '\n' {
				newlines = append(newlines, index)
			}
		}
		v.newlines[path] = newlines
	}
	if len(newlines) == 0 || position < 0 {
		return 0
	}
	return 1 + sort.SearchInts(newlines, position+1)
}

// A heap reads V8's objects through their tagged pointers.
type heap struct{ *timeline.Memory }

func (h heap) field(object, offset uint64) uint64 { return h.Uint64(object - 1 + offset) }

func (h heap) kind(object uint64) uint16 {
	if object&1 == 0 {
		return 0xffff // a small integer
	}
	return uint16(h.field(h.field(object, 0), mapType))
}

// readScope returns a function's name, or else the one that the parser has inferred, and where its text begins.
func (h heap) readScope(scope uint64) (name string, start int) {
	locals := h.field(scope, scopeLocals) >> 32
	at := scopeFirstVariable + 16*locals
	if locals >= maxInlinedNames {
		at = scopeFirstVariable + 8 + 8*locals
	}
	const inferredName, position = 16, 24
	return cmp.Or(h.text(h.field(scope, at), maxName), h.text(h.field(scope, at+inferredName), maxName)), int(h.field(scope, at+position) >> 32)
}

// text returns the start of a string, as far as that is in the heap.
func (h heap) text(object uint64, most int) (text string) {
	const mostParts = 64
	for parts, pending := 0, []uint64{object}; len(pending) > 0 && parts < mostParts && len(text) < most; parts++ {
		object, pending = pending[len(pending)-1], pending[:len(pending)-1]
		switch kind := h.kind(object); {
		case kind >= firstNonString:
		case kind&stringShape == flatString:
			width := 2 - int(kind&stringOneByte)/stringOneByte
			text += decodeText(h.Memory, object-1+stringContent, uint64(uint32(h.field(object, stringLength))), width, most)
		case kind&stringShape == consString:
			pending = append(pending, h.field(object, stringContent+8), h.field(object, stringContent))
		case kind&stringShape == thinString:
			pending = append(pending, h.field(object, stringContent))
		}
	}
	return text
}
