package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// oneSegment is a medium with a single log of a single segment, and that log's stream.
type oneSegment struct {
	parts.Medium
	first  uint64
	events []byte
}

func (m *oneSegment) OpenLog(uint32, uint64) (parts.Stream, error) { return m, nil }
func (m *oneSegment) Name() string                                 { return "a segment" }
func (m *oneSegment) Close() error                                 { return nil }

func (m *oneSegment) Next() (uint64, []byte, error) {
	events := m.events
	if m.events = nil; len(events) == 0 {
		return 0, nil, errors.New("a segment has fewer events than its link says")
	}
	return m.first, events, nil
}

// eachEvent visits the events of a segment that come before the one with the given number.
func (h *history) eachEvent(ctx context.Context, p *chain.Part, before uint64, visit func(uint64, *recording.Event) error) error {
	events, err := h.chains.ReadPart(ctx, h.id, p)
	if err != nil {
		return err
	}
	s := p.Segment
	log, err := recording.New(recording.Manifest{}, &oneSegment{first: s.First, events: events}).OpenLogAt(s.Log, s.First)
	if err != nil {
		return err
	}
	defer log.Close()
	for number := s.First; number < min(before, s.First+s.Count); number++ {
		e, err := log.Next()
		if err == nil {
			err = visit(number, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// segmentCatcher is a sink for one segment.
type segmentCatcher struct {
	parts.Sink
	progress parts.Progress
	segment  *parts.Segment
	events   []byte
}

func (c *segmentCatcher) Progress() parts.Progress { return c.progress }

func (c *segmentCatcher) AddSegment(s *parts.Segment, events []byte) error {
	if c.segment != nil {
		return io.ErrShortWrite
	}
	c.segment, c.events = new(*s), bytes.Clone(events)
	return nil
}

// shorten returns a segment without the events from the given one on.
func (c *cutter) shorten(ctx context.Context, p *chain.Part, event uint64) (*newPart, error) {
	sink := &segmentCatcher{progress: parts.Progress{Logs: map[uint32]parts.LogProgress{p.Log: {Events: p.Segment.First - 1}}}}
	log := recording.NewWriter(sink).AppendLog(p.Log)
	err := c.eachEvent(ctx, p, event, func(_ uint64, e *recording.Event) error { return log.Append(e) })
	if err == nil {
		err = log.Flush()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot shorten log %d: %w", p.Log, err)
	}
	short := &newPart{Part: *p, content: sink.events}
	short.Segment, err = c.linkable(sink.segment)
	return short, err
}

// A packUse says which bytes of a pack stay.
type packUse struct {
	suspect bool // it may hold erased bytes, and only those in used stay
	used    chain.Set
}

// findPackUse opens only the segments that refer to a suspect pack. A log fills one pack at a time,
// so those before the last that its remaining events refer to were complete before the cut.
func (c *cutter) findPackUse(ctx context.Context) error {
	newest := map[uint32]uint64{}
	for _, p := range c.kept {
		if p.Segment.Keyframe == 0 {
			newest[p.Log] = max(newest[p.Log], slices.Max(p.Segment.Packs))
		}
	}
	c.packs = map[uint64]*packUse{}
	for _, p := range c.kept {
		suspect := false
		for _, number := range p.Segment.Packs {
			if c.packs[number] == nil {
				c.packs[number] = &packUse{suspect: c.eraser != nil && number >= newest[p.Log]}
			}
			suspect = suspect || c.packs[number].suspect
		}
		if suspect {
			if err := c.eachEvent(ctx, &p, math.MaxUint64, c.notePages); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cutter) notePages(_ uint64, e *recording.Event) error {
	for _, f := range e.Effects {
		if use := c.packs[f.Offset>>parts.PackBits]; f.Source.Kind == recording.Pages && f.Size > 0 && use != nil && use.suspect {
			first := f.Offset % parts.MaxSize
			use.used = append(use.used, chain.Range{First: first, Last: first + min(f.Size, parts.MaxSize) - 1})
			if len(use.used)%4096 == 0 {
				use.used = chain.Union(use.used)
			}
		}
	}
	return nil
}

// scrub returns a pack with zeros in place of the bytes that do not stay, or nil if it has none.
func (c *cutter) scrub(ctx context.Context, p *chain.Part) (*newPart, error) {
	use := c.packs[p.Pack]
	if !use.suspect {
		return nil, nil
	}
	old, err := c.chains.ReadPart(ctx, c.id, p)
	if err != nil {
		return nil, err
	}
	clean, size := make([]byte, len(old)), uint64(len(old))
	for _, r := range use.used {
		first, end := min(r.First, size), min(r.Last+1, size)
		copy(clean[first:end], old[first:end])
	}
	if bytes.Equal(clean, old) {
		return nil, nil
	}
	return &newPart{*p, clean}, nil
}

const (
	// erasedMark begins the Missing of an invocation that has lost its data.
	erasedMark    = "erased"
	erasedProcess = "a call was erased whose data the process may still hold; restart it to record it again"
)

// redact returns a catalog without the text that erased events gave it, or nil if it has none.
func (c *cutter) redact(ctx context.Context, l *chain.Link, p *chain.Part) (*newPart, error) {
	summary, err := catalog.DecodeSummary(p.Summary)
	if err != nil {
		return nil, err
	}
	if l.Sequence < c.since && !slices.ContainsFunc(summary.Logs, func(s catalog.LogSummary) bool { return c.reach.erases(s.Log, s.Calls.Last) }) {
		return nil, nil
	}
	data, err := c.chains.ReadPart(ctx, c.id, p)
	if err != nil {
		return nil, err
	}
	invocations, interruptions, err := catalog.Entries(data)
	if err != nil {
		return nil, err
	}
	var b catalog.Builder
	changed := false
	for _, v := range invocations {
		if v.ID == c.eraser.target.ID {
			c.own.Add(p.Number)
		}
		if c.redactInvocation(v) {
			// Later calls will not be listed, so this says why.
			if changed = true; v.ID == c.eraser.target.ID && c.running(v.Log) {
				b.AddInterruption(recording.Interruption{Log: v.Log, From: c.eraser.time, Reason: erasedProcess})
			}
		}
		b.Add(v)
	}
	for _, i := range interruptions {
		// A reason may quote the guest.
		if _, cut := c.reach[i.Log]; cut && i.Reason != erasedMark && i.Reason != erasedProcess {
			i.Reason, changed = erasedMark, true
		}
		b.AddInterruption(i)
	}
	if !changed {
		return nil, nil
	}
	replacement := &newPart{*p, b.Append(nil)}
	summary = b.Summary()
	replacement.Summary = summary.Append(nil)
	return replacement, nil
}

func (c *cutter) redactInvocation(v *recording.Invocation) (changed bool) {
	e := c.eraser
	if v.ID != e.target.ID && !c.reach.erases(v.Log, max(v.LastEvent, v.Request.First)) {
		moments := len(v.Timeline)
		v.Timeline = slices.DeleteFunc(v.Timeline, func(m recording.Moment) bool { return c.reach.erases(m.Log, m.Event) })
		v.Omitted += moments - len(v.Timeline)
		return len(v.Timeline) < moments
	}
	const along = " along with "
	already := strings.HasPrefix(v.Missing, erasedMark) && v.Target == "" && len(v.Timeline) == 0
	if already && (v.ID != e.target.ID || !strings.Contains(v.Missing, along)) {
		return false
	}
	v.CallID, v.Traceparent, v.Method, v.Target, v.Detail, v.Timeline, v.Omitted = "", "", "", "", "", nil, 0
	if v.Outcome == recording.OutcomeRunning {
		v.Outcome = recording.OutcomeUnknown
	}
	if v.Missing = erasedMark + " on " + e.time.UTC().Format(time.RFC3339); v.ID != e.target.ID {
		v.Missing += along + e.target.ID.String() + ", whose data its process may have held"
		e.others[v.ID] = true
	}
	return true
}
