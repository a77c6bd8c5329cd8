package compare

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/bodydiff"
	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/report"
)

const (
	maxDifferences = 50  // in one message or exchange
	maxValue       = 160 // bytes of each side of one
)

// A Difference is one thing that is not the same in the two. A side is empty if it lacks the thing.
type Difference struct {
	What string `json:"what"`
	A    string `json:"a"`
	B    string `json:"b"`

	name string // that may mark the values as secret
}

// Differences are in the order of their message.
type Differences []Difference

func (d Difference) shown(m *mask.Masker) Difference {
	brief := bodydiff.Difference{Before: m.Header(d.name, d.A), After: m.Header(d.name, d.B)}.Abridged(maxValue)
	return Difference{What: m.Text(d.What), A: brief.Before, B: brief.After}
}

func (all Differences) shown(m *mask.Masker) Differences {
	shown := Differences{}
	for _, d := range all[:min(len(all), maxDifferences)] {
		shown = append(shown, d.shown(m))
	}
	if left := len(all) - len(shown); left > 0 {
		shown = append(shown, Difference{What: fmt.Sprint("and ", left, " more")})
	}
	return shown
}

func (all *Differences) add(what, a, b string) {
	if a != b {
		*all = append(*all, Difference{What: what, A: a, B: b})
	}
}

// perCall matches the headers and parameters that differ whatever a call does, or only repeat its body's size.
var perCall = regexp.MustCompile(`(?i)^(date|content-length|traceparent|tracestate|x-(call-id|request-id|start-time|duration-seconds|` +
	`reprise-.*|b3-.*|amzn-trace-id|amz-(date|signature|credential|expires)))$`)

func (all *Differences) addFields(kind string, a, b map[string][]string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	value := func(values []string) string {
		if len(values) == 1 && values[0] == "" {
			return `""`
		}
		return strings.Join(values, ", ")
	}
	for _, name := range slices.Compact(names) {
		if !slices.Equal(a[name], b[name]) && !perCall.MatchString(name) {
			*all = append(*all, Difference{kind + " " + name, value(a[name]), value(b[name]), name})
		}
	}
}

func withoutQuery(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return path
}

func (all *Differences) addQueries(targetA, targetB string) {
	_, queryA, _ := strings.Cut(targetA, "?")
	_, queryB, _ := strings.Cut(targetB, "?")
	if !all.addForms("query", queryA, queryB) {
		all.add("query", "?"+queryA, "?"+queryB)
	}
}

// addForms reports whether both are well formed.
func (all *Differences) addForms(kind, a, b string) bool {
	fieldsA, errA := url.ParseQuery(a)
	fieldsB, errB := url.ParseQuery(b)
	if errA == nil && errB == nil {
		all.addFields(kind, fieldsA, fieldsB)
	}
	return errA == nil && errB == nil
}

// addBodies takes all of a member's path for its name, so that what lies within a secret is one too.
func (all *Differences) addBodies(what string, a, b []byte) {
	for _, d := range bodydiff.Compare(a, b) {
		*all = append(*all, Difference{strings.TrimSpace(what + " " + d.Path), d.Before, d.After, secretPart(d.Path)})
	}
}

var pathPart = regexp.MustCompile(`[^.\[\]"$]+`)

// secretPart returns a part of a member's path that names a secret, if any does.
func secretPart(path string) string {
	for _, part := range pathPart.FindAllString(path, -1) {
		if mask.New().Header(part, "value") != "value" {
			return part
		}
	}
	return ""
}

func (all *Differences) addMessages(a, b *report.Message) {
	if a == nil || b == nil {
		return
	}
	var headers [2]http.Header
	var bodies [2][]byte
	for i, message := range []*report.Message{a, b} {
		headers[i], bodies[i] = http.Header{}, append([]byte(message.Body.Text), message.Body.Binary...)
		for _, h := range message.Headers {
			headers[i].Add(h.Name, h.Value)
		}
	}
	all.addFields("header", headers[0], headers[1])
	if !isForm(headers[0], bodies[0]) || !isForm(headers[1], bodies[1]) || !all.addForms("form", string(bodies[0]), string(bodies[1])) {
		all.addBodies("body", bodies[0], bodies[1])
	}
	if a.Body.Cut || b.Body.Cut || a.Body.Unseen+b.Body.Unseen > 0 {
		size := func(body report.Body) string { return fmt.Sprint(body.Size+body.Unseen, " bytes") }
		*all = append(*all, Difference{What: "body, compared only in part", A: size(a.Body), B: size(b.Body)})
	}
}

// isForm looks at the body too, since curl gives that type to any.
func isForm(h http.Header, body []byte) bool {
	first, _, assigns := strings.Cut(string(body), "=")
	return strings.HasPrefix(h.Get("Content-Type"), "application/x-www-form-urlencoded") && assigns && !strings.ContainsAny(first, "{\"< \n")
}

func compareRequests(a, b *side) (all Differences) {
	all.add("function", a.Invocation.Function, b.Invocation.Function)
	all.add("method", a.Invocation.Method, b.Invocation.Method)
	all.add("path", withoutQuery(a.Invocation.Target), withoutQuery(b.Invocation.Target))
	all.addQueries(a.Invocation.Target, b.Invocation.Target)
	all.addMessages(a.request, b.request)
	return all
}

func compareResponses(a, b *side) (all Differences) {
	status := func(s *side) string {
		if s.Invocation.Status == 0 {
			return "none (" + string(s.Invocation.Outcome) + ")"
		}
		return fmt.Sprint(s.Invocation.Status)
	}
	all.add("status", status(a), status(b))
	all.addMessages(a.response, b.response)
	return all
}
