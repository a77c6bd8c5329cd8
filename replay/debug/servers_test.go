//go:build linux && amd64

package debug

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// A language's fixture has the same story in its own words.
type language struct {
	fixture, failure, total string
	mutation                string // an expression that changes the total, and gives 99
}

var (
	inPython = language{"python/handler.py", "ZeroDivisionError", "order.total", "setattr(order, 'total', 99) or order.total"}
	inNode   = language{"node/handler.js", "RangeError: Division by zero", "order.total", "order.total = 99"}
	inGo     = language{"go/main.go", "integer divide by zero", "order.Total", ""}
)

func template(t *testing.T, name string) string {
	return filepath.Join(e2etest.Root(t), "functions", "templates", name)
}

func pythonTemplate(s site, python string) []string {
	return []string{python, template(s.t, "python/index.py"), s.file("python")}
}

func nodeTemplate(s site, node ...string) []string {
	return append(node, template(s.t, "node/index.js"), s.file("node"))
}

func goServer(s site, flags ...string) []string {
	return []string{e2etest.Go(s.t, s.file("go/main.go"), flags...)}
}

func TestFailedCallsLeadBackToTheirCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		language
		argv func(site) []string
	}{
		"python":     {inPython, func(s site) []string { return pythonTemplate(s, e2etest.Need(s.t, e2etest.Python)) }},
		"python3.12": {inPython, func(s site) []string { return pythonTemplate(s, tool(s.t, "python3.12", "python3")) }},
		"python3.13": {inPython, func(s site) []string { return pythonTemplate(s, tool(s.t, "python3.13", "python3")) }},
		"flask":      {inPython, func(s site) []string { return []string{e2etest.Python, "-u", s.file("flask_server.py")} }},
		"asyncio":    {inPython, func(s site) []string { return []string{e2etest.Python, "-u", s.file("asyncio_server.py")} }},
		"node":       {inNode, func(s site) []string { return nodeTemplate(s, e2etest.Need(s.t, "node")) }},
		"node22":     {inNode, func(s site) []string { return nodeTemplate(s, tool(s.t, "node22", "node")) }},
		"node with flags": {inNode, func(s site) []string {
			return nodeTemplate(s, "node", "--single-threaded", "--random-seed=7")
		}},
		"express":        {inNode, func(s site) []string { return []string{"node", s.file("express_server.js")} }},
		"express node22": {inNode, func(s site) []string { return []string{tool(s.t, "node22", "node"), s.file("express_server.js")} }},
		"go":             {inGo, func(s site) []string { return goServer(s) }},
		"go pie":         {inGo, func(s site) []string { return goServer(s, "-buildmode=pie") }},
		"go unoptimised": {inGo, func(s site) []string { return goServer(s, "-gcflags=-N -l") }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			failed, ticket := s.serve(c.argv(s), "sleep", "spin")
			c.followBack(s.debug(c.fixture, failed), ticket)
			c.checkListings(s, failed, ticket)
			s.debug(c.fixture, "sleep").move("configurationDone", "exception", "sleeps")
			s.debug(c.fixture, "spin").move("configurationDone", "exception", "spins")
		})
	}
}

func (l language) followBack(e *editor, ticket string) {
	t := e.t
	e.move("configurationDone", "exception", "fails")
	wantTexts(t, e.stop.Text, l.failure)
	if locals := e.locals(); locals["parts"] != "0" || locals["ticket"] != ticket {
		t.Fatalf("the locals are %v, and the ticket was %s", locals, ticket)
	}
	if l != inNode && !slices.ContainsFunc(e.frames, func(f dap.StackFrame) bool { return f.PresentationHint == "subtle" }) {
		t.Errorf("no frame is folded: %v", e.frames)
	}
	if l.mutation != "" {
		e.wantValue(l.mutation, "99")
	}
	e.wantValue(l.total+" + 1", "13")
	if _, err := e.Evaluate(e.own.Id, "nonesuch"); err == nil || !strings.Contains(err.Error(), "nonesuch") {
		t.Errorf("an unknown name gives %v", err)
	}

	e.move("stepBack", "step", "before")
	stop, err := e.Origin(e.own.Id, "parts")
	e.arrive(stop, err, "data breakpoint", "sets")
	e.move("stepBack", "step", "calls")

	adds := marked(t, l.fixture, "adds")
	e.setBreakpoints(dap.SourceBreakpoint{Line: adds, Condition: l.total + " == 3"})
	e.move("reverseContinue", "breakpoint", "adds")
	e.wantValue(l.total, "3")
	e.setBreakpoints(dap.SourceBreakpoint{Line: marked(t, l.fixture, "begins")})
	e.move("reverseContinue", "breakpoint", "begins")
	e.setBreakpoints(dap.SourceBreakpoint{Line: adds, LogMessage: "so far {" + l.total + "}"}, dap.SourceBreakpoint{Line: marked(t, l.fixture, "calls")})
	e.move("continue", "breakpoint", "calls")
	if got := e.output["console"]; got != "so far 0\nso far 3\nso far 7\n" {
		t.Errorf("the logpoint gave %q", got)
	}
	e.move("stepIn", "step", "sets")
	e.move("continue", "exception", "fails")
	if remarks := e.output["important"]; remarks != "" {
		t.Errorf("unexpected remarks: %s", remarks)
	}
}

func (l language) checkListings(s site, ref, ticket string) {
	t := s.t
	place := fmt.Sprintf("%s:%d", filepath.Base(l.fixture), marked(t, l.fixture, "adds"))
	want := fmt.Sprintf("%s: %s = 0\n%[1]s: %[2]s = 3\n%[1]s: %[2]s = 7\n", place, l.total)
	if got := s.run("replay", ref, "--print", place+"="+l.total); got != want {
		t.Errorf("the print gave\n%swant\n%s", got, want)
	}
	exported := filepath.Join(e2etest.Dir(t), "call")
	s.run("export", ref, "-o", exported)
	wantTexts(t, s.run("show", exported, "--lines"), "begins", " adds", " adds", " adds", "calls", "ticket = "+ticket, "sets", "parts = 0", "fails")
}

func TestStrippedGoHasStacksAndLines(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	failed, _ := s.serve(goServer(s, "-ldflags=-s -w"), "sleep")
	e := s.debug(inGo.fixture, failed)
	e.move("configurationDone", "exception", "fails")
	if wantTexts(t, e.stop.Text, inGo.failure); e.frames[0].Name != "main.split" || e.frames[1].Name != "main.handle" {
		t.Errorf("the stack is %v", e.frames)
	}
	wantTexts(t, e.output["important"], "stripped")
	e.move("stepBack", "step", "before")
	s.debug(inGo.fixture, "sleep").move("configurationDone", "exception", "sleeps")
}
