package terminal

import (
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/dapclient"
)

type breakpoint struct {
	dap.SourceBreakpoint
	file       string
	number, id int // the user's and the server's
}

var placeSyntax = regexp.MustCompile(`^(?:(.+?):)??(\d{1,9})(?:\s+(.*))?$`)

// parsePlace reads [FILE:]LINE, and returns what follows. The file is "" if none is given.
func parsePlace(text string) (b breakpoint, rest string, err error) {
	match := placeSyntax.FindStringSubmatch(text)
	if match != nil {
		b.file = match[1]
		b.Line, _ = strconv.Atoi(match[2])
	}
	if b.Line == 0 {
		return b, "", errors.New("name a line, as in 42 or handler.py:42")
	}
	return b, match[3], nil
}

var conditionSyntax = regexp.MustCompile(`^if\s+(\S.*)$`)

func (t *terminal) addBreakpoint(argument string) error {
	if argument == "" {
		for _, b := range t.breakpoints {
			t.describe(b)
		}
		return nil
	}
	b, rest, err := parsePlace(argument)
	if condition := conditionSyntax.FindStringSubmatch(rest); condition != nil {
		b.Condition = condition[1]
	} else if rest != "" {
		err = errors.New("a condition begins with if")
	}
	if err != nil {
		return err
	}
	return t.add(b)
}

func (t *terminal) addLogpoint(argument string) error {
	b, message, err := parsePlace(argument)
	if b.LogMessage = message; err != nil || message == "" {
		return errors.New("write log [FILE:]LINE MESSAGE, as in log 42 the total is {order.total}")
	}
	return t.add(b)
}

func (t *terminal) describe(b breakpoint) {
	switch {
	case b.LogMessage != "":
		t.printf("logpoint %d at %s:%d: %s", b.number, b.file, b.Line, b.LogMessage)
	case b.Condition != "":
		t.printf("breakpoint %d at %s:%d if %s", b.number, b.file, b.Line, b.Condition)
	default:
		t.printf("breakpoint %d at %s:%d", b.number, b.file, b.Line)
	}
}

func (t *terminal) add(b breakpoint) error {
	if b.file == "" {
		f, err := t.frame()
		if err != nil {
			return err
		}
		b.file = f.Source.Path
	}
	t.numbered++
	b.number = t.numbered
	t.breakpoints = append(t.breakpoints, b)
	doubt, err := t.send(b.file)
	if t.describe(t.breakpoints[len(t.breakpoints)-1]); doubt != "" {
		t.printf("it may never be hit: %s", doubt)
	}
	return err
}

// send replaces the server's breakpoints in a file.
func (t *terminal) send(file string) (doubt string, err error) {
	var own []*breakpoint
	arguments := dap.SetBreakpointsArguments{Source: dap.Source{Path: file}}
	for i, b := range t.breakpoints {
		if b.file == file {
			own, arguments.Breakpoints = append(own, &t.breakpoints[i]), append(arguments.Breakpoints, b.SourceBreakpoint)
		}
	}
	body, err := dapclient.Ask[dap.SetBreakpointsResponseBody](t.Client, "setBreakpoints", arguments)
	for i, set := range body.Breakpoints[:min(len(own), len(body.Breakpoints))] {
		own[i].id, own[i].Line, doubt = set.Id, set.Line, set.Message
	}
	return doubt, err
}

func (t *terminal) deleteBreakpoint(argument string) (err error) {
	var files []string
	t.breakpoints = slices.DeleteFunc(t.breakpoints, func(b breakpoint) bool {
		gone := argument == "" || argument == strconv.Itoa(b.number)
		if gone {
			files = append(files, b.file)
		}
		return gone
	})
	if len(files) == 0 {
		return errors.New("there is no such breakpoint; break lists them")
	}
	for i := 0; i < len(files) && err == nil; i++ {
		_, err = t.send(files[i])
	}
	return err
}
