// Package inputs gives names and values to whatever a call's cost may depend on.
//
// Fields come from the request. Latency-critical variables, as LINX calls them (Iyer, 2023), stand for what
// the caller does not choose: the state of the replica, and of the services that it calls.
package inputs

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// A Set has a float64, a string or a bool for each name. Names are fit for Python.
type Set = map[string]any

// The latency-critical variables.
const (
	ColdStart     = "cold_start"
	EarlierCalls  = "earlier_calls"
	ObjectBytes   = "object_bytes"
	ObjectReads   = "object_reads"
	UpstreamCalls = "upstream_calls"
	UpstreamBytes = "upstream_bytes"
	UpstreamTime  = "upstream_ms"
)

// IsVariable reports whether a name is one of those.
func IsVariable(name string) bool {
	return slices.Contains([]string{ColdStart, EarlierCalls, ObjectBytes, ObjectReads, UpstreamCalls, UpstreamBytes, UpstreamTime}, name)
}

// IsIndirect reports whether an input may only follow from another, which would then be the better explanation.
func IsIndirect(name string) bool { return IsVariable(name) || name == bodyBytes }

// IsOrdinal reports whether an input is a number, and no size.
func IsOrdinal(name string) bool { return name == EarlierCalls }

const (
	bodyBytes = "body_bytes"

	maxFields, maxDepth = 64, 3
	maxCategory         = 48 // bytes of a text that may name a class
	maxNumber           = 1e15
)

// Of returns those of a call, or else the arguments of a command.
func Of(t stage.Target) Set {
	if t.Invocation != nil {
		return OfCall(t.Report(), t.Earlier)
	}
	set := Set{}
	for i, word := range t.Recording.Manifest.Command {
		if number, ok := parseNumber(word); ok {
			set[fmt.Sprint("arg", i)] = number
		}
	}
	return set
}

// OfCall takes a call's report, and how many its replica had got before.
func OfCall(r *report.Report, earlier int) Set {
	set := Set{ColdStart: earlier == 0, EarlierCalls: float64(earlier), "method": r.Method}
	addVariables(set, r.Timeline, r.Duration)
	path, query, _ := strings.Cut(r.Target, "?")
	addPath(set, path)
	if r.Request != nil {
		set[bodyBytes] = float64(r.Request.Body.Size)
	}
	addForm(set, query)
	if r.Request != nil && !r.Request.Body.Cut {
		addBody(set, r.Request.Body.Text, stage.Header(r, "Content-Type"))
	}
	return set
}

func addVariables(set Set, timeline []recording.Moment, took time.Duration) {
	var objectBytes, objectReads, calls, bytes float64
	var waited, until time.Duration
	for _, m := range timeline {
		switch {
		case m.Kind == recording.MomentObjectRead && m.Object != nil:
			objectBytes, objectReads = objectBytes+float64(m.Object.Size), objectReads+1
		case m.Kind == recording.MomentHTTP, m.Kind == recording.MomentConnection:
			calls, bytes = calls+1, bytes+float64(m.Received)
		case m.Kind != recording.MomentObjectWrite && m.Kind != recording.MomentProcess:
			continue
		}
		// Several may be under way at once, and one may go on after the response.
		if end := min(m.At+m.Duration, took); end > until {
			waited, until = waited+end-min(max(m.At, until), end), end
		}
	}
	milliseconds := float64(waited.Microseconds()) / 1000
	maps.Copy(set, Set{ObjectBytes: objectBytes, ObjectReads: objectReads, UpstreamCalls: calls, UpstreamBytes: bytes, UpstreamTime: milliseconds})
}

// addPath takes a part that is a number for a field, and one that looks like an id for nothing.
func addPath(set Set, path string) {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if number, ok := parseNumber(part); ok && i < maxFields/4 {
			set[fmt.Sprint("path_", i)], parts[i] = number, "*"
		} else if len(part) > 4 && strings.ContainsAny(part, "0123456789") {
			parts[i] = "*"
		}
	}
	if route := strings.Join(parts, "/"); len(route) <= 2*maxCategory {
		set["path"] = route
	}
}

func addForm(set Set, form string) {
	values, _ := url.ParseQuery(form) // what is well formed in it
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if all := values[name]; len(all) > 1 {
			add(set, name+"_count", float64(len(all)))
		}
		addValue(set, name, values[name][0], 0)
	}
}

func addBody(set Set, text, contentType string) {
	var value any
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if json.Unmarshal([]byte(text), &value) == nil {
		if _, isObject := value.(map[string]any); isObject {
			addValue(set, "", value, 0)
		} else {
			addValue(set, "body", value, 0)
		}
	} else if strings.Contains(strings.ToLower(contentType), "x-www-form-urlencoded") && strings.Contains(text, "=") {
		addForm(set, text)
	}
}

func addValue(set Set, name string, value any, depth int) {
	switch v := value.(type) {
	case bool:
		add(set, name, v)
	case float64:
		if math.Abs(v) < maxNumber {
			add(set, name, v)
		}
	case []any:
		add(set, name+"_length", float64(len(v)))
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if depth < maxDepth {
				addValue(set, strings.TrimPrefix(name+"_"+key, "_"), v[key], depth+1)
			}
		}
	case string:
		if number, ok := parseNumber(v); ok {
			add(set, name, number)
		} else if !strings.Contains(v, mask.Mark) {
			if add(set, name+"_length", float64(len(v))); len(v) <= maxCategory {
				add(set, name, v)
			}
		}
	}
}

func parseNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	return number, err == nil && math.Abs(number) < maxNumber && !strings.ContainsAny(text, "xX_")
}

// taken has the words of Python, and those of an interface's own program.
const taken = " False None True and as assert async await break class continue def del elif else except finally for from global if " +
	"import in is lambda nonlocal not or pass raise return try while with yield __debug__ log2 _ "

// add gives a field a name that is not in use.
func add(set Set, name string, value any) {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, name[:min(len(name), maxCategory)])
	if name == "" || name[0] <= '9' {
		name = "field_" + name
	}
	for set[name] != nil || strings.Contains(taken, " "+name+" ") {
		name += "_"
	}
	if len(set) < maxFields {
		set[name] = value
	}
}
