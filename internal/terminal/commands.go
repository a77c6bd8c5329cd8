package terminal

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-dap"

	"github.com/reprise-faas/reprise/internal/dapclient"
)

type command struct {
	names    []string
	argument string // in brackets if it may be left out
	help     string
	run      func(t *terminal, argument string) error
}

func commands() []command {
	move := func(request, granularity string) func(*terminal, string) error {
		return func(t *terminal, _ string) error { return t.move(request, granularity) }
	}
	return []command{
		{[]string{"next", "n"}, "", "go to the next line of this call", move("next", "")},
		{[]string{"back", "rn", "reverse-next"}, "", "go to the previous one", move("stepBack", "")},
		{[]string{"step", "s"}, "", "go to the next line, entering calls", move("stepIn", "")},
		{[]string{"rstep", "rs", "reverse-step"}, "", "go to the previous one, entering calls", move("stepBack", dapclient.IntoCalls)},
		{[]string{"out", "finish"}, "", "go on until this call has returned", move("stepOut", "")},
		{[]string{"continue", "c"}, "", "go on to a breakpoint, or to the failure", move("continue", "")},
		{[]string{"reverse", "rc", "reverse-continue"}, "", "go back to a breakpoint, or to the first line", move("reverseContinue", "")},
		{[]string{"origin", "o"}, "NAME", "go back to the line that gave a local variable its value", (*terminal).origin},
		{[]string{"failure"}, "", "go to where the debugger opened", move("restart", "")},
		{[]string{"break", "b"}, "[[FILE:]LINE [if CONDITION]]", "set a breakpoint, or list them", (*terminal).addBreakpoint},
		{[]string{"log"}, "[FILE:]LINE MESSAGE", "print a message whenever a line is passed, with each {EXPRESSION} in it", (*terminal).addLogpoint},
		{[]string{"delete", "d"}, "[NUMBER]", "remove a breakpoint, or all", (*terminal).deleteBreakpoint},
		{[]string{"print", "p"}, "EXPRESSION", "evaluate an expression; the replay is not changed", (*terminal).print},
		{[]string{"expand", "x"}, "EXPRESSION", "list the parts of its value", (*terminal).expand},
		{[]string{"locals"}, "", "list the frame's variables", (*terminal).locals},
		{[]string{"list", "l"}, "[LINE]", "show the source", (*terminal).list},
		{[]string{"where", "bt", "w"}, "[all]", "show the stack; all unfolds the frames that are not yours", (*terminal).where},
		{[]string{"up", "u"}, "", "select the calling frame of yours", func(t *terminal, _ string) error { return t.shift(1) }},
		{[]string{"down"}, "", "select the called one", func(t *terminal, _ string) error { return t.shift(-1) }},
		{[]string{"frame", "f"}, "NUMBER", "select any frame", (*terminal).selectFrame},
		{[]string{"threads", "thread", "goroutines"}, "[NUMBER]", "list threads or goroutines, or select one", (*terminal).threads},
		{[]string{"help", "h", "?"}, "", "list these commands", (*terminal).help},
		{[]string{"quit", "q", "exit"}, "", "leave", func(*terminal, string) error { return io.EOF }},
	}
}

func (t *terminal) help(string) error {
	for _, c := range commands() {
		t.printf("%-38s %s", strings.Join(c.names[:min(len(c.names), 2)], ", ")+" "+c.argument, c.help)
	}
	t.printf("An empty line repeats a step. Ctrl-C gives up a long move.")
	return nil
}

func (t *terminal) variables() ([]dap.Variable, error) {
	f, err := t.frame()
	if err != nil {
		return nil, err
	}
	reference, err := t.Locals(f.Id)
	if err != nil {
		return nil, err
	}
	return t.Variables(reference)
}

func (t *terminal) origin(name string) error {
	variables, err := t.variables()
	if err != nil {
		return err
	} else if !slices.ContainsFunc(variables, func(v dap.Variable) bool { return v.Name == name }) {
		return fmt.Errorf("this frame has no variable %.40s; locals lists those that it has", name)
	}
	stop, err := t.Origin(t.frames[t.selected].Id, name)
	if err != nil {
		return err
	}
	return t.arrive(stop)
}

func (t *terminal) evaluate(expression string) (result dap.EvaluateResponseBody, err error) {
	f, err := t.frame()
	if err != nil {
		return result, err
	}
	return t.Evaluate(f.Id, expression)
}

func (t *terminal) print(expression string) error {
	result, err := t.evaluate(expression)
	for line := range strings.Lines(result.Result) {
		t.printf("%s", strings.TrimSuffix(line, "\n"))
	}
	return err
}

func (t *terminal) expand(expression string) error {
	result, err := t.evaluate(expression)
	if err != nil || result.VariablesReference == 0 {
		return t.print(expression)
	}
	return t.showVariables(t.Variables(result.VariablesReference))
}

func (t *terminal) locals(string) error { return t.showVariables(t.variables()) }

func (t *terminal) showVariables(variables []dap.Variable, err error) error {
	for _, v := range variables {
		t.printf("%s = %s", v.Name, v.Value)
	}
	if len(variables) == 0 && err == nil {
		t.printf("there are none")
	}
	return err
}

func (t *terminal) list(argument string) error {
	f, err := t.frame()
	if err == nil && argument != "" {
		if f.Line, err = strconv.Atoi(argument); err != nil {
			return errors.New("write list, or list LINE")
		}
	}
	if err == nil {
		t.showLines(f.Source, f.Line, 7)
	}
	return err
}

func (t *terminal) where(argument string) error {
	folded := 0
	for i, f := range t.frames {
		if argument != "all" && !isOwn(f) && i != t.selected {
			if folded++; i == len(t.frames)-1 || isOwn(t.frames[i+1]) || i+1 == t.selected {
				t.printf("      ... %d not yours", folded)
				folded = 0
			}
			continue
		}
		mark := " "
		if i == t.selected {
			mark = ">"
		}
		t.printf("%s #%-2d %s at %s:%d", mark, i, f.Name, f.Source.Path, f.Line)
	}
	return nil
}

func (t *terminal) shift(step int) error {
	for i := t.selected + step; i >= 0 && i < len(t.frames); i += step {
		if isOwn(t.frames[i]) {
			return t.selectFrame(strconv.Itoa(i))
		}
	}
	return errors.New("no frame of yours lies that way; where all shows the others, and frame selects one")
}

func (t *terminal) selectFrame(argument string) error {
	i, err := strconv.Atoi(strings.TrimPrefix(argument, "#"))
	if err != nil || i < 0 || i >= len(t.frames) {
		return errors.New("there is no such frame; where all lists them")
	}
	t.selected = i
	t.showFrame(2)
	return nil
}

func (t *terminal) threads(argument string) error {
	body, err := dapclient.Ask[dap.ThreadsResponseBody](t.Client, "threads", struct{}{})
	for _, each := range body.Threads {
		if argument == strconv.Itoa(each.Id) {
			t.thread = each.Id
			return t.lookAtThread(2)
		} else if argument == "" && each.Id == t.thread {
			t.printf("> %-3d %s", each.Id, each.Name)
		} else if argument == "" {
			t.printf("  %-3d %s", each.Id, each.Name)
		}
	}
	if err == nil && argument != "" {
		return errors.New("there is no such thread; threads lists them")
	}
	return err
}
