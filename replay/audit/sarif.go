package audit

import (
	"net/url"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/debug"
)

type object = map[string]any

// SARIF returns the report as a value for JSON, in SARIF 2.1.0.
func (r *Report) SARIF() any {
	rules, results, notifications := []object{}, []object{}, []object{}
	for _, rule := range r.Rules {
		described := object{"id": rule.ID, "defaultConfiguration": object{"level": rule.Level}}
		if rule.Message != "" {
			described["shortDescription"] = message(rule.Message)
		}
		rules = append(rules, described)
	}
	for _, f := range r.Findings {
		results = append(results, r.result(&f))
	}
	for _, doubt := range r.doubts() {
		notifications = append(notifications, object{"level": "warning", "message": message(doubt)})
	}
	return object{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool":        object{"driver": object{"name": "reprise", "rules": rules}},
			"invocations": []object{{"executionSuccessful": true, "toolExecutionNotifications": notifications}},
			"results":     results,
			"graphs":      []object{r.sarifGraph()},
			"properties":  object{"coverage": r.Coverage},
		}},
	}
}

// message keeps a viewer from taking brackets for a link, or braces for a placeholder.
func message(text string) object {
	return object{"text": strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(text)}
}

func (r *Report) result(f *Finding) object {
	e := &r.Episodes[slices.IndexFunc(r.Episodes, func(e Episode) bool { return e.ID == f.ID })]
	location := object{"logicalLocations": []object{{"name": e.Function, "fullyQualifiedName": e.Function + "/" + e.ID, "kind": "resource"}}}
	result := object{
		"ruleId": f.Rule, "ruleIndex": slices.IndexFunc(r.Rules, func(rule Rule) bool { return rule.ID == f.Rule }), "level": f.Level,
		"message":    message(e.ID + ": " + f.sentence()),
		"locations":  []object{location},
		"properties": object{"invocation": f.ID, "function": e.Function, "time": f.Time, "witnessed": e.Witnessed},
	}
	if f.Act != nil && len(f.Act.Stack) > 0 {
		var frames []object
		for _, frame := range f.Act.Stack {
			frames = append(frames, object{"location": object{
				"physicalLocation": physical(frame), "logicalLocations": []object{{"name": frame.Function, "kind": "function"}},
			}})
		}
		location["physicalLocation"], result["stacks"] = physical(f.Act.Stack[0]), []object{{"frames": frames}}
	}
	return result
}

// physical gives a path and nothing else, since a guest can name its code as it likes.
func physical(f debug.Frame) object {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimLeft(f.File, "/")}
	return object{"artifactLocation": object{"uri": uri.String()}, "region": object{"startLine": max(f.Line, 1)}}
}

func (r *Report) sarifGraph() object {
	nodes, edges := []object{}, []object{}
	for _, e := range r.Episodes {
		nodes = append(nodes, object{"id": e.ID, "label": message(e.title())})
	}
	for _, l := range r.Links {
		edges = append(edges, object{"id": l.From + " " + l.To + " " + l.label(), "sourceNodeId": l.From, "targetNodeId": l.To, "label": message(l.label())})
	}
	return object{"description": message("Provenance"), "nodes": nodes, "edges": edges}
}
