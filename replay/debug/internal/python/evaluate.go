//go:build linux && amd64

package python

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/diversion"
	"github.com/reprise-faas/reprise/replay/internal/image"
)

const (
	callTime = 5 * time.Second
	// maxDiversions is how many are kept, for the parts of their results.
	maxDiversions = 4
)

// An embedding calls the interpreter's C interface in a diversion. After an error, calls do nothing.
type embedding struct {
	reader
	diversion *diversion.Diversion
	err       error
}

func (e *embedding) call(function string, args ...uint64) (result uint64) {
	if e.err == nil {
		result, e.err = e.diversion.Call(callTime, e.runtime.Symbol(function), args...)
	}
	return result
}

// enter returns an embedding that holds the interpreter's lock. It uses the thread that has that, if any has.
func (p *Program) enter(thread uint32) (*embedding, error) {
	if len(p.diversions) == maxDiversions {
		p.diversions[0].Close()
		p.diversions = p.diversions[1:]
	}
	at := p.Cursor.At()
	now := p.Started.Add(p.Events[min(at.Event, len(p.Events)-1)].Time)
	candidates := append(append([]uint32{p.Cursor.Thread()}, p.Cursor.Guest().Threads()...), thread)
	for i, candidate := range candidates {
		d, err := diversion.New(p.Cursor, candidate, diversion.Closed{Now: now})
		if err != nil {
			continue
		}
		d.Interrupted = p.Interrupted
		e := &embedding{reader: p.reader(d.Memory), diversion: d}
		if uint32(e.call("PyGILState_Check")) == 0 && i < len(candidates)-1 {
			d.Close()
			continue
		}
		// A thread that was asked to give up the lock waits once for another to take it.
		if libc := image.Defining(p.Modules, "pthread_cond_wait"); libc != nil {
			d.ReturnZero(libc.Symbol("pthread_cond_wait"))
		}
		p.diversions = append(p.diversions, d)
		e.call("PyGILState_Ensure")
		return e, e.err
	}
	return nil, errors.New("no thread can run Python here")
}

// takeException returns the pending one, as the last line of a traceback has it.
func (e *embedding) takeException() string {
	slots := e.diversion.Place(make([]byte, 24))
	e.call("PyErr_Fetch", slots, slots+8, slots+16)
	e.call("PyErr_NormalizeException", slots, slots+8, slots+16)
	name := e.nameOfType(e.Uint64(slots))
	if message, _ := e.text(e.call("PyObject_Str", e.Uint64(slots+8))); message != "" {
		return name + ": " + message
	}
	return name
}

func (p *Program) evaluate(thread uint32, expression string, locals []named, globals uint64) (program.Value, error) {
	for _, variable := range locals {
		if r := p.reader(p.Cursor.Memory()); variable.name == expression && r.isPlain(variable.object) {
			return r.value(variable), nil
		}
	}
	e, err := p.enter(thread)
	if err != nil {
		return program.Value{}, fmt.Errorf("the expression cannot be evaluated here: %w", err)
	}
	e.call("PyErr_Clear")
	// With one namespace, a comprehension sees the locals too.
	namespace := e.call("PyDict_Copy", globals)
	for _, variable := range locals {
		e.call("PyDict_SetItemString", namespace, e.diversion.Place([]byte(variable.name)), variable.object)
	}
	const evalInput = 258
	result := e.call("PyRun_StringFlags", e.diversion.Place([]byte(expression)), evalInput, namespace, namespace, 0)
	if result == 0 && e.err == nil {
		if text := e.takeException(); e.err == nil {
			return program.Value{}, errors.New(text)
		}
	}
	value := e.value(named{expression, result})
	value.Text = cmp.Or(e.nativeRepr(result), value.Text)
	if value.True = uint32(e.call("PyObject_IsTrue", result)) == 1; e.err != nil {
		return program.Value{}, fmt.Errorf("the expression cannot be evaluated: %w", e.err)
	}
	return value, nil
}

// nativeRepr returns "" if repr fails, or says no more than an address.
func (e *embedding) nativeRepr(object uint64) string {
	text, whole := e.text(e.call("PyObject_Repr", object))
	if e.call("PyErr_Clear"); strings.Contains(text, " object at 0x") {
		return ""
	} else if !whole {
		return text + "..."
	}
	return text
}

// opaqueRepr is for an object whose state only its own C code knows.
func (p *Program) opaqueRepr(object uint64) string {
	e, err := p.enter(p.Cursor.Thread())
	if err != nil {
		return ""
	}
	e.call("PyErr_Clear")
	text := e.nativeRepr(object)
	e.diversion.Close()
	p.diversions = p.diversions[:len(p.diversions)-1]
	return text
}
