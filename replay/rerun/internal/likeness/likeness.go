package likeness

import (
	"bytes"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/bodydiff"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// A Grade says how alike two exchanges are.
type Grade int

// The grades. Those below Blurred are given only to writes, whose answers seldom depend on what was written.
const (
	Unlike  Grade = iota
	Related       // it writes to the same server in the same way
	Altered       // it writes something else to the same place
	Blurred       // it differs only in times that are near the call's
	Same
)

// Of grades an exchange of changed code against a recorded one.
func Of(made, recorded *wire.Exchange, near Period) Grade {
	if made.Protocol != recorded.Protocol {
		return Unlike
	}
	var g Grade
	switch made.Protocol {
	case wire.HTTP:
		g = ofRequests(made.Request, recorded.Request, near)
	case wire.Redis, wire.Postgres:
		g = ofStatements(made, recorded, near)
	case wire.DNS:
		if made.Statement == recorded.Statement {
			g = Same
		}
	}
	if g < Blurred && (!IsWrite(made) || !IsWrite(recorded)) {
		return Unlike
	}
	return g
}

func ofTexts(a, b string, near Period) Grade {
	switch {
	case a == b:
		return Same
	case near.Blur(a) == near.Blur(b):
		return Blurred
	}
	return Unlike
}

func ofRequests(made, recorded *wire.Request, near Period) Grade {
	if made.Method != recorded.Method && recorded.Method != wire.Unknown || Host(made) != Host(recorded) && recorded.Host != wire.Unknown {
		return Unlike
	}
	g := Blurred
	if recorded.Target != wire.Unknown {
		g = ofTexts(Target(made), Target(recorded), near)
	}
	for _, selects := range []string{"Range", "X-Amz-Copy-Source", "X-Amz-Copy-Source-Range", "X-Amz-Target", "Soapaction"} {
		if made.Header.Get(selects) != recorded.Header.Get(selects) {
			g = Unlike
		}
	}
	if g == Unlike {
		return Related
	}
	for _, d := range BodyDifferences(made, recorded) {
		if g = min(g, ofTexts(d.Before, d.After, near)); g == Unlike {
			return Altered
		}
	}
	return g
}

var (
	literals  = regexp.MustCompile(`'(?:[^']|'')*'|-?\b\d[\d.]*`)
	sqlTarget = regexp.MustCompile(`(?i)^\s*(?:insert into|update|delete from|merge into|copy) \S+`)
)

// Text returns a statement with its spaces in one spelling.
func Text(x *wire.Exchange) string {
	parts := strings.Split(x.Statement, "'")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = spaces.ReplaceAllString(parts[i], " ")
	}
	return strings.TrimRight(strings.TrimSpace(strings.Join(parts, "'")), "; ")
}

var spaces = regexp.MustCompile(`\s+`)

func ofStatements(made, recorded *wire.Exchange, near Period) Grade {
	describes := func(x *wire.Exchange) bool { return x.Step == wire.Prepare }
	if describes(made) != describes(recorded) || !bytes.Equal(made.Formats, recorded.Formats) {
		return Unlike
	}
	a, b := Text(made), Text(recorded)
	g := ofTexts(a, b, near)
	if len(made.Arguments) != len(recorded.Arguments) {
		g = Unlike
	}
	for i := 0; g > Unlike && i < len(made.Arguments); i++ {
		g = min(g, ofTexts(string(made.Arguments[i]), string(recorded.Arguments[i]), near))
	}
	switch target := sqlTarget.FindString(a); {
	case g > Unlike:
		return g
	case made.Protocol == wire.Postgres && literals.ReplaceAllString(a, "?") == literals.ReplaceAllString(b, "?"):
		return Altered
	case made.Protocol == wire.Redis && a == b && len(made.Arguments) > 0 && len(recorded.Arguments) > 0 && bytes.Equal(made.Arguments[0], recorded.Arguments[0]):
		return Altered
	case made.Protocol == wire.Redis && a == b, target != "" && strings.EqualFold(target, sqlTarget.FindString(b)):
		return Related
	}
	return Unlike
}

// Differences says how a write differs from a recorded one.
func Differences(recorded, made *wire.Exchange) (found []bodydiff.Difference) {
	differ := func(path, before, after string) {
		if before != after && before != wire.Unknown {
			found = append(found, bodydiff.Difference{Path: path, Before: before, After: after})
		}
	}
	if made.Protocol != wire.HTTP {
		differ("statement", Text(recorded), Text(made))
		for i := range max(len(recorded.Arguments), len(made.Arguments)) {
			for _, d := range bodydiff.Compare(argument(recorded, i), argument(made, i)) {
				if path := "argument " + strconv.Itoa(i+1); strings.HasPrefix(d.Path, "$.") || strings.HasPrefix(d.Path, "$[") {
					differ(path+" "+d.Path, d.Before, d.After)
				} else {
					differ(path, d.Before, d.After)
				}
			}
		}
		return append(found, bodydiff.Compare(recorded.Data, made.Data)...)
	}
	differ("target", Target(recorded.Request), Target(made.Request))
	if recorded.Lacks == "" {
		found = append(found, HeaderDifferences(recorded.Request.Header, made.Request.Header)...)
	}
	return append(found, BodyDifferences(recorded.Request, made.Request)...)
}

func argument(x *wire.Exchange, i int) []byte {
	switch {
	case i >= len(x.Arguments):
		return []byte("(none)")
	case string(x.Arguments[i]) == wire.Null:
		return []byte("(NULL)")
	}
	return x.Arguments[i]
}

// HeaderDifferences compares those that count.
func HeaderDifferences(before, after http.Header) (found []bodydiff.Difference) {
	a, b := Headers(before), Headers(after)
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if a[name] != b[name] {
			found = append(found, bodydiff.Difference{Path: "header " + name, Before: a[name], After: b[name]})
		}
	}
	return found
}
