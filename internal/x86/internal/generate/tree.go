//go:build zydis && cgo

package main

import (
	"fmt"
	"slices"
	"strings"
)

// A link leads to a node or a leaf, as package x86 reads it.
type link uint16

const (
	unknown link = 0xffff
	leaf    link = 0x8000
)

// A pool holds pieces of Go source, each once, in the order of their first use.
type pool struct {
	sources   []string
	positions map[string]link
	size      int
}

// add returns the position of source, which takes up the given number of elements.
func (p *pool) add(source string, elements int) link {
	position, present := p.positions[source]
	if !present {
		if p.positions == nil {
			p.positions = map[string]link{}
		}
		position = link(p.size)
		p.sources, p.positions[source], p.size = append(p.sources, source), position, p.size+elements
	}
	return position
}

// A table grows the two trees together, so that each probe is made once.
type table struct {
	zydis                    *zydis
	probe                    probe
	nodes, forms, operations pool
	mostAccesses             int
}

// grow tries all values of the fields, and returns the trees that tell them apart.
func (t *table) grow(fields []field) (formTree, operationTree link) {
	if len(fields) == 0 {
		return t.leaves()
	}
	f := fields[0]
	if !f.matters() {
		return t.grow(fields[1:])
	}
	forms, operations := make([]link, f.values), make([]link, f.values)
	for value := range f.values {
		*f.value = byte(value)
		forms[value], operations[value] = t.grow(fields[1:])
	}
	*f.value = 0
	return t.node(f, forms), t.node(f, ignoringUnknown(operations))
}

func (t *table) leaves() (formLeaf, operationLeaf link) {
	in := t.probe.ask(t.zydis)
	if in == nil {
		return unknown, unknown
	}
	operation := `{"` + in.mnemonic + `", ` + classOf(in) + "}"
	correct(in)
	t.mostAccesses = max(t.mostAccesses, len(in.memory))
	return leaf + t.forms.add(formOf(in), 1), leaf + t.operations.add(operation, 1)
}

// node returns a link to a test of f, unless its outcomes are all the same.
func (t *table) node(f field, links []link) link {
	if slices.Min(links) == slices.Max(links) {
		return links[0]
	}
	var source strings.Builder
	source.WriteString(f.name)
	for n, l := range links {
		separator := ", "
		if len(links) > 16 && n%16 == 0 {
			separator = ",\n"
		}
		fmt.Fprintf(&source, "%s%#x", separator, l)
	}
	return t.nodes.add(source.String(), 1+len(links))
}

// ignoringUnknown lets a test vanish if it only tells valid from invalid, which
// the tree of forms has done already.
func ignoringUnknown(links []link) []link {
	known := slices.Min(links)
	for n, l := range links {
		if l == unknown {
			links[n] = known
		}
	}
	return links
}
