//go:build linux && amd64

package golang

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

const rax, rbx = 0, 3

var panicTap = &translate.Tap{Stop: true}

// A panicking is the start of a panic, or of a fatal error.
type panicking struct {
	goroutine uint64
	from      physical // the deepest of the user's frames
	again     bool     // it happens while another is dealt with
}

// Raised looks for the last panic below a frame of the user's. It goes to the instruction of that frame
// which led there, since the registers of a frame are lost once it has made a call.
func (p *Program) Raised() (string, error) {
	for _, name := range []string{"runtime.gopanic", "runtime.throw", "runtime.fatal"} {
		if f, ok := p.byName[name]; ok {
			p.Translator.SetTap(f.entry, panicTap)
			defer p.Translator.SetTap(f.entry, nil)
		}
	}
	var last timeline.Sighting[panicking]
	found, err := timeline.Search[panicking]{Hooks: p.watchPanics, Visit: func(s timeline.Sighting[panicking]) (bool, error) {
		last = s
		return !s.What.again, nil
	}}.Backwards(p.Timeline, p.Answered())
	if !found || err != nil {
		return "", err
	} else if err := p.Cursor.Seek(last.At); err != nil {
		return "", err
	}
	text, err := p.describePanic()
	if err != nil {
		return "", err
	}
	return text, p.goBackTo(last.What)
}

func (p *Program) watchPanics(c *timeline.Cursor, see func(timeline.Position, panicking)) translate.Hooks {
	return translate.Hooks{Stop: func(_ uint64, tap *translate.Tap) (bool, error) {
		g := goroutineAt(c, c.Thread())
		frames := p.unwind(c, g)
		if i := slices.IndexFunc(frames, p.isUsers); i > 0 && tap == panicTap {
			again := slices.ContainsFunc(frames[1:i], func(f physical) bool { return f.name() == "runtime.gopanic" })
			see(c.At(), panicking{g, frames[i], again})
		}
		return false, nil
	}}
}

// goBackTo seeks the last run of the instruction that a frame has under way. Its start is not known, only
// an address within it, so each that it might be is tapped.
func (p *Program) goBackTo(s panicking) error {
	const longestCall = 7
	for pc := s.from.pc - longestCall + 1; pc <= s.from.pc; pc++ {
		defer p.Translator.SetTap(pc, p.Translator.TapAt(pc))
		p.Translator.SetTap(pc, lineTap)
	}
	depth := p.Cursor.Memory().Uint64(s.goroutine+gStackTop) - s.from.sp
	_, err := timeline.Search[uint64]{
		Hooks: func(c *timeline.Cursor, see func(timeline.Position, uint64)) translate.Hooks {
			return translate.Hooks{Tapped: func(step, pc uint64, _ *translate.Tap, values []uint64) {
				if s.from.pc-pc < longestCall && values[0] == s.goroutine && values[1]-values[2] == depth {
					see(c.Step(step), pc)
				}
			}}
		},
		Visit: func(seen timeline.Sighting[uint64]) (bool, error) { return true, p.Cursor.Seek(seen.At) },
	}.Backwards(p.Timeline, p.Cursor.At())
	return err
}

// describePanic reads the argument of the function at whose entry the cursor stands.
func (p *Program) describePanic() (string, error) {
	r, err := p.Cursor.Registers(p.Cursor.Thread())
	m := p.Cursor.Memory()
	text := func(addr, size uint64) string { return string(m.Bytes(addr, int(min(size, 1000)))) }
	if r[recording.RIP] != p.byName["runtime.gopanic"].entry {
		return "fatal error: " + text(r[rax], r[rbx]), err
	}
	const kindOffset, kindMask = 23, 31 // in a runtime type
	v, known := p.info.dynamic(p, r[rax], r[rbx])
	switch isText := reflect.Kind(m.Uint8(r[rax]+kindOffset)&kindMask) == reflect.String; {
	case isText && known && v.typeName() == "runtime.errorString":
		return "panic: runtime error: " + text(m.Uint64(r[rbx]), m.Uint64(r[rbx]+8)), err
	case isText:
		return "panic: " + text(m.Uint64(r[rbx]), m.Uint64(r[rbx]+8)), err
	case !known:
		return "panic", err
	case v.typeName() == "runtime.boundsError" && v.field("code").unsigned() == 0:
		return fmt.Sprintf("panic: runtime error: index out of range [%s] with length %s", v.field("x").format(0), v.field("y").format(0)), err
	case v.typeName() == "runtime.boundsError":
		return fmt.Sprintf("panic: runtime error: slice bounds out of range (%s, against %s)", v.field("x").format(0), v.field("y").format(0)), err
	case v.typeName() == "runtime.errorAddressString":
		return "panic: runtime error: " + v.field("msg").text(), err
	case v.typeName() == "*fmt.wrapError", v.typeName() == "*fmt.wrapErrors":
		return "panic: " + v.target().field("msg").text(), err
	case v.typeName() == "*errors.errorString":
		return "panic: " + v.target().field("s").text(), err
	}
	return "panic: " + v.format(0), err
}
