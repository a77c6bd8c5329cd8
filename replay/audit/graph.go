package audit

import (
	"fmt"
	"slices"
	"strings"
)

// Graph returns the report in Graphviz's language: the episodes, their links, and the peers of their acts.
func (r *Report) Graph() string {
	var b strings.Builder
	b.WriteString("digraph audit {\n  rankdir=LR;\n  node [shape=box, fontname=\"monospace\"];\n  edge [fontname=\"monospace\"];\n")
	for _, e := range r.Episodes {
		lines, style := []string{e.ID, abridge(e.title(), 60)}, ""
		for _, f := range r.Findings {
			if mark := "[" + f.Rule + "]"; f.ID == e.ID && !slices.Contains(lines, mark) {
				lines, style = append(lines, mark), ", color=red"
			}
		}
		if e.ID == r.Subject.String() {
			style += ", penwidth=2"
		}
		fmt.Fprintf(&b, "  %s [label=%s%s];\n", quoteDOT(e.ID), quoteDOT(lines...), style)
		e.drawPeers(&b)
	}
	for _, l := range r.Links {
		style := ""
		if l.Guessed {
			style = ", style=dashed"
		}
		fmt.Fprintf(&b, "  %s -> %s [label=%s%s];\n", quoteDOT(l.From), quoteDOT(l.To), quoteDOT(abridge(l.label(), 80)), style)
	}
	return b.String() + "}\n"
}

func (e *Episode) drawPeers(b *strings.Builder) {
	for _, a := range e.Acts {
		peer, label, style := a.Subject, bytesText(a.Sent), ""
		if a.Kind == "leak" {
			peer, label, style = a.Detail, a.Subject, ", color=red"
		} else if a.Kind != "peer" {
			continue
		} else if _, port, ok := strings.Cut(a.Subject[strings.LastIndexByte(a.Subject, ']')+1:], ":"); ok && a.Detail != "" {
			peer = a.Detail + ":" + port
		}
		node := quoteDOT("peer " + abridge(peer, 200))
		fmt.Fprintf(b, "  %s [label=%s, shape=ellipse];\n", node, quoteDOT(abridge(peer, 60)))
		fmt.Fprintf(b, "  %s -> %s [label=%s%s];\n", quoteDOT(e.ID), node, quoteDOT(abridge(label, 60)), style)
	}
}

// quoteDOT joins lines into one string. Graphviz would expand backslashes and HTML's entities within it.
func quoteDOT(lines ...string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)
	return `"` + escape.Replace(strings.Join(lines, "\n")) + `"`
}
