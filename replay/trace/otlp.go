package trace

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// An otlpSpan is one as OTLP has it in JSON.
type otlpSpan struct {
	TraceID    string          `json:"traceId"`
	SpanID     string          `json:"spanId"`
	ParentID   string          `json:"parentSpanId,omitempty"`
	Name       string          `json:"name"`
	Kind       int             `json:"kind"`
	Start      int64           `json:"startTimeUnixNano,string"`
	End        int64           `json:"endTimeUnixNano,string"`
	Attributes []otlpAttribute `json:"attributes"`
	Status     map[string]int  `json:"status,omitempty"`
}

const spanInternal, spanServer, statusError = 1, 2, 2

type otlpAttribute struct {
	Key   string         `json:"key"`
	Value map[string]any `json:"value"`
}

func attribute(key string, value any) otlpAttribute {
	switch value.(type) {
	case bool:
		return otlpAttribute{key, map[string]any{"boolValue": value}}
	case int:
		return otlpAttribute{key, map[string]any{"intValue": fmt.Sprint(value)}}
	}
	return otlpAttribute{key, map[string]any{"stringValue": fmt.Sprint(value)}}
}

// rootSpan joins the caller's trace, if the request has named one.
func (s *story) rootSpan(summary *Summary) otlpSpan {
	seed := sha256.Sum256(fmt.Append(nil, summary.ID, s.origin.UnixNano()))
	root := otlpSpan{
		TraceID: hex.EncodeToString(seed[:16]), SpanID: hex.EncodeToString(seed[16:24]), Name: summary.Function, Kind: spanServer,
		Start: s.origin.Add(s.arrived).UnixNano(), End: s.origin.Add(s.ended).UnixNano(),
		Attributes: []otlpAttribute{attribute("reprise.cause", summary.Cause)},
	}
	r := s.report
	if r == nil {
		return root
	}
	if parts := regexp.MustCompile(`^[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-`).FindStringSubmatch(r.Traceparent); parts != nil {
		root.TraceID, root.ParentID = parts[1], parts[2]
	}
	path, _, _ := strings.Cut(r.Target, "?")
	root.Attributes = append(root.Attributes, attribute("faas.invocation_id", r.ID), attribute("faas.coldstart", summary.Kinds[ColdStart] > 0),
		attribute("http.request.method", r.Method), attribute("url.path", path), attribute("http.response.status_code", r.Status))
	if r.Outcome.Failed() {
		root.Status = map[string]int{"code": statusError}
	}
	return root
}

// writeOTLP gives the waits of the critical path, and the calls that are not within a script's.
func (s *story) writeOTLP(w io.Writer, summary *Summary) error {
	spans := []otlpSpan{s.rootSpan(summary)}
	root := spans[0]
	add := func(t track) {
		open := []otlpSpan{root}
		for _, each := range t.slices {
			within := each.within(interval{s.arrived, s.ended})
			if within.length() == 0 || each.function == nil && each.kind == Computation {
				continue
			}
			id := sha256.Sum256(fmt.Append(nil, root.SpanID, len(spans)))
			span := otlpSpan{
				TraceID: root.TraceID, SpanID: hex.EncodeToString(id[:8]), Name: strings.ToValidUTF8(each.name, "?"), Kind: spanInternal,
				Start: s.origin.Add(within.from).UnixNano(), End: s.origin.Add(within.to).UnixNano(),
				Attributes: []otlpAttribute{attribute("reprise.estimated", each.function != nil), attribute("reprise.kind", each.kind)},
			}
			if f := each.function; f != nil {
				span.Attributes = append(span.Attributes, attribute("thread.name", t.name), attribute("code.file.path", f.File), attribute("code.line.number", f.Line))
			}
			for open[len(open)-1].End < span.End {
				open = open[:len(open)-1]
			}
			span.ParentID = open[len(open)-1].SpanID
			spans, open = append(spans, span), append(open, span)
		}
	}
	add(s.criticalPath(usualOTLPSpans))
	tracks := s.tracks(0)
	for i, t := range tracks {
		if t.isScript || len(tracks[i-1].slices) == 0 {
			add(t)
		}
	}
	type object = map[string]any
	return json.NewEncoder(w).Encode(object{"resourceSpans": []object{{
		"resource":   object{"attributes": []otlpAttribute{attribute("service.name", summary.Function)}},
		"scopeSpans": []object{{"scope": object{"name": "reprise"}, "spans": spans}},
	}}})
}
