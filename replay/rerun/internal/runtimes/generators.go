//go:build linux && amd64

package runtimes

import (
	"bytes"
	"slices"
)

// A place is where a generator's state lies.
type place struct {
	ranges    []span
	witnesses map[uint64]uint64 // words that stay as they are for as long as it does
}

type span struct {
	addr uint64
	size int
}

// ForgetGenerators makes the next question about them search again. One that has moved is noticed anyway, but not
// one that is new.
func (p *Process) ForgetGenerators() { p.places = nil }

func (p *Process) generators() map[string][]place {
	for _, places := range p.places {
		for _, at := range places {
			for addr, word := range at.witnesses {
				if p.word(addr) != word {
					p.places = nil
				}
			}
		}
	}
	if p.places != nil {
		return p.places
	}
	finders := map[Kind]map[string]func(uint64, []byte, func(place)){
		Python: {"random": p.findTwisters},
		Node:   {"Math.random": p.findXorshifts, "template": p.findMarked},
	}[p.Kind]
	if p.places = map[string][]place{}; finders == nil {
		return nil
	}
	p.Scan(0, 1<<47, func(addr uint64, piece []byte) {
		for name, find := range finders {
			find(addr, piece, func(at place) { p.places[name] = append(p.places[name], at) })
		}
	})
	if p.Kind == Node {
		p.findIntegerCaches(func(at place) { p.places["randomInt"] = append(p.places["randomInt"], at) })
	}
	return p.places
}

// Generators returns the state of each that has been seeded, by its name.
func (p *Process) Generators() map[string][]byte {
	states := map[string][]byte{}
	for name, places := range p.generators() {
		for _, at := range slices.Backward(places) {
			var state []byte
			for _, r := range at.ranges {
				state = append(state, p.Bytes(r.addr, r.size)...)
			}
			if seed := state[:min(len(state), 16)]; len(bytes.Trim(seed, "\x00")) > 0 {
				states[name] = state
			}
		}
	}
	return states
}

// SetGenerator gives a state to the generators of a name, and reports whether there is any.
func (p *Process) SetGenerator(name string, state []byte, write func(addr uint64, b []byte)) bool {
	places := p.generators()[name]
	for _, at := range places {
		rest := state
		for _, r := range at.ranges {
			if len(rest) >= r.size {
				write(r.addr, rest[:r.size])
				rest = rest[r.size:]
			}
		}
	}
	return len(places) > 0
}
