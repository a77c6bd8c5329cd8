// Package cache says what a call does to a processor's caches, and what they could tell about its secrets.
//
// All of it is computed from the accesses of a replay, so it needs no performance counters, and is the same
// each time. docs/cache.md is the manual.
package cache

import (
	"context"
	"encoding/json"
	"io"

	"github.com/reprise-faas/reprise/replay/internal/distillate"
	"github.com/reprise-faas/reprise/replay/internal/inputs"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// A Target is one process of a recording.
type Target = stage.Target

// A Report is about one call.
type Report struct {
	ID     string     `json:"id"` // empty for a whole process
	Inputs inputs.Set `json:"inputs"`

	Instructions uint64     `json:"instructions,omitempty"`
	Footprint    *Footprint `json:"footprint,omitempty"`
	Levels       []Level    `json:"levels,omitempty"`
	Writes       uint64     `json:"writes,omitempty"` // among the accesses to L1d
	Sites        []Site     `json:"sites,omitempty"`  // that miss most

	Secrecy *Secrecy `json:"secrecy,omitempty"`
}

// A Footprint counts the distinct lines that were touched.
type Footprint struct {
	LineSize int    `json:"lineSize"`
	Code     uint64 `json:"codeLines"`
	Data     uint64 `json:"dataLines"`
	Written  uint64 `json:"writtenLines"` // of those
}

// A Level is one cache, and how it fared.
type Level struct {
	Name string `json:"name"`
	distillate.Shape
	distillate.Tally
}

// A Place is where an instruction comes from. Its names are the guest's.
type Place struct {
	Function string `json:"function"`
	File     string `json:"file,omitempty"`
	Line     int    `json:"line,omitempty"`
}

// A Site is a place whose data was not in a cache.
type Site struct {
	Place
	L1d uint64 `json:"l1dMisses"`
	L2  uint64 `json:"l2Misses"`
	L3  uint64 `json:"l3Misses"`
}

// A Secrecy says what depended on some secrets.
type Secrecy struct {
	Reads uint64 `json:"reads"` // of the secrets, or of what was computed from them
	Leaks []Leak `json:"leaks"`
}

// A Leak is a place where a branch or an address has depended on a secret.
type Leak struct {
	Kind string `json:"kind"` // branch, address, or overread: a branch that may have stopped short of the secret
	Place
	Count uint64 `json:"count"`
	// Own means that it lies in the user's code, or in what that has called at Caller.
	Own    bool  `json:"own"`
	Caller Place `json:"caller,omitzero"`
}

// The groups of leaks, in the order in which they are listed.
const (
	inOwnCode = iota
	unsure
	elsewhere
)

func (l Leak) group() int {
	if !l.Own {
		return elsewhere
	} else if l.Kind == "overread" {
		return unsure
	}
	return inOwnCode
}

// Leaks reports whether the user's code gives a secret away.
func (r *Report) Leaks() bool {
	return r.Secrecy != nil && len(r.Secrecy.Leaks) > 0 && r.Secrecy.Leaks[0].group() == inOwnCode
}

func newReport(t Target) *Report {
	r := &Report{Inputs: inputs.Of(t)}
	if t.Invocation != nil {
		r.ID = t.Invocation.ID.String()
	}
	return r
}

// Simulate gives a call's footprint, and its hits and misses.
func Simulate(ctx context.Context, t Target, m Model) (_ *Report, err error) {
	defer stage.Guard(ctx, &err)
	config, err := m.config()
	if err != nil {
		return nil, err
	}
	r := newReport(t)
	return r, simulate(ctx, t, config, m.Warm, r)
}

// FindLeaks gives the branches and addresses that depend on some secrets.
func FindLeaks(ctx context.Context, t Target, names []string) (_ *Report, err error) {
	defer stage.Guard(ctx, &err)
	secrets, err := parseSecrets(names)
	if err != nil {
		return nil, err
	}
	r := newReport(t)
	r.Inputs = nil // which may be those secrets, under names that no masker knows
	r.Secrecy, err = findLeaks(ctx, t, secrets)
	return r, err
}

// Distil writes a call's accesses: a line of JSON, and then records of 16 bytes.
func Distil(ctx context.Context, t Target, w io.Writer) (err error) {
	defer stage.Guard(ctx, &err)
	head := struct {
		Format int `json:"format"`
		*Report
	}{1, newReport(t)}
	return distil(ctx, t, func() error { return json.NewEncoder(w).Encode(head) }, distillate.Writer(w))
}
