// Package terminal is the debugger that `reprise debug` opens. It is a client of the Debug Adapter Protocol,
// so it does the same at a gateway as here, and nothing that an editor cannot.
package terminal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/google/go-dap"
	"golang.org/x/term"

	"github.com/reprise-faas/reprise/internal/dapclient"
	"github.com/reprise-faas/reprise/internal/printable"
)

const prompt = "(reprise) "

type terminal struct {
	*dapclient.Client
	out io.Writer

	thread      int
	frames      []dap.StackFrame
	selected    int
	texts       map[string][]string
	breakpoints []breakpoint
	numbered    int // breakpoints so far
}

// Run takes commands until the user quits, or the input ends.
func Run(c *dapclient.Client, in *os.File, out io.Writer, remark func(text string)) error {
	t := &terminal{Client: c, out: out, texts: map[string][]string{}}
	c.Output = func(category, text string) {
		if text = printable.Code(strings.TrimSuffix(text, "\n")); category == "console" {
			fmt.Fprintln(out, text)
		} else {
			remark(strings.ReplaceAll(text, `\n`, "\n"))
		}
	}
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer close(interrupts)
	defer signal.Stop(interrupts)
	go func() {
		for range interrupts {
			c.Pause()
		}
	}()

	if err := c.Launch(); err != nil {
		return err
	} else if err := t.move("configurationDone", ""); err != nil {
		return err
	}
	for read, previous := lineReader(in, out), ""; ; {
		line, err := read()
		if err == nil {
			previous, err = t.perform(cmp.Or(strings.TrimSpace(line), previous))
		}
		if errors.Is(err, io.EOF) && !errors.Is(err, dapclient.ErrClosed) {
			_, err := dapclient.Ask[struct{}](c, "disconnect", struct{}{})
			return err
		} else if errors.Is(err, dapclient.ErrClosed) {
			return err
		} else if err != nil {
			t.printf("error: %v", err)
		}
	}
}

// lineReader gives a terminal editing and history. Other input is echoed, so that the output reads as a dialogue.
func lineReader(in *os.File, out io.Writer) func() (string, error) {
	if fd := int(in.Fd()); term.IsTerminal(fd) {
		editor := term.NewTerminal(struct {
			io.Reader
			io.Writer
		}{in, out}, prompt)
		return func() (string, error) {
			if width, height, err := term.GetSize(fd); err == nil && width > 0 {
				_ = editor.SetSize(width, height)
			}
			if saved, err := term.MakeRaw(fd); err == nil {
				defer func() { _ = term.Restore(fd, saved) }()
			}
			if line, err := editor.ReadLine(); err == nil {
				return line, nil
			}
			fmt.Fprint(out, "\r\n")
			return "", io.EOF
		}
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, 1<<20)
	return func() (string, error) {
		if !lines.Scan() {
			return "", io.EOF
		}
		line := strings.TrimPrefix(lines.Text(), "\ufeff")
		fmt.Fprintln(out, prompt+printable.Code(line))
		return line, nil
	}
}

// printf writes a line, whatever the recording has put into it.
func (t *terminal) printf(format string, args ...any) {
	fmt.Fprintln(t.out, printable.Code(fmt.Sprintf(format, args...)))
}

// perform returns what an empty line is to do next.
func (t *terminal) perform(line string) (repeated string, err error) {
	name, argument, _ := strings.Cut(strings.Replace(line, "\t", " ", 1), " ")
	for _, c := range commands() {
		if slices.Contains(c.names, strings.ToLower(name)) {
			if argument = strings.TrimSpace(argument); argument == "" && c.argument != "" && c.argument[0] != '[' {
				return "", fmt.Errorf("write %s %s", c.names[0], c.argument)
			} else if c.argument == "" && argument != "" {
				return "", fmt.Errorf("%s takes no argument", c.names[0])
			} else if c.argument == "" {
				repeated = line
			}
			return repeated, c.run(t, argument)
		}
	}
	if line == "" {
		return "", nil
	}
	return "", fmt.Errorf("there is no command %.40q; help lists them, and print evaluates an expression", name)
}

func (t *terminal) move(request, granularity string) error {
	stop, err := t.Move(request, dap.StepBackArguments{ThreadId: t.thread, Granularity: dap.SteppingGranularity(granularity)})
	if err != nil {
		return err
	}
	return t.arrive(stop)
}

func (t *terminal) arrive(stop dap.StoppedEventBody) error {
	for line := range strings.Lines(stop.Text) {
		t.printf("%s", strings.TrimSuffix(line, "\n"))
	}
	for _, b := range t.breakpoints {
		if slices.Contains(stop.HitBreakpointIds, b.id) {
			t.printf("breakpoint %d", b.number)
		}
	}
	if t.frames, t.thread = nil, stop.ThreadId; t.thread == 0 {
		return nil
	}
	around := 2
	if stop.Reason == "step" {
		around = 0
	}
	return t.lookAtThread(around)
}

// lookAtThread selects the innermost of the user's frames.
func (t *terminal) lookAtThread(around int) (err error) {
	if t.frames, err = t.Stack(t.thread); len(t.frames) > 0 {
		t.selected = max(slices.IndexFunc(t.frames, isOwn), 0)
		t.showFrame(around)
	}
	return err
}

func isOwn(f dap.StackFrame) bool { return f.PresentationHint != "subtle" }

func (t *terminal) frame() (dap.StackFrame, error) {
	if len(t.frames) == 0 {
		return dap.StackFrame{}, errors.New("there is no frame here")
	}
	return t.frames[t.selected], nil
}

func (t *terminal) showFrame(around int) {
	f := t.frames[t.selected]
	t.printf("%s at %s:%d", f.Name, f.Source.Path, f.Line)
	t.showLines(f.Source, f.Line, around)
}

// showLines marks the selected frame's. Only what the recording has is shown: the path is the guest's to
// choose, and a file of this machine may be another version, or private.
func (t *terminal) showLines(source *dap.Source, middle, around int) {
	lines, known := t.texts[source.Path]
	if !known && source.SourceReference != 0 {
		body, _ := dapclient.Ask[dap.SourceResponseBody](t.Client, "source", dap.SourceArguments{SourceReference: source.SourceReference})
		lines = strings.Split(strings.TrimSuffix(strings.ReplaceAll(body.Content, "\r\n", "\n"), "\n"), "\n")
		t.texts[source.Path] = lines
	}
	if len(lines) == 0 {
		t.printf("      (the recording does not have this file's text)")
	} else if middle > len(lines) {
		t.printf("      (the file has only %d lines)", len(lines))
	}
	for number := max(middle-around, 1); number <= min(middle+around, len(lines)); number++ {
		mark := " "
		if number == t.frames[t.selected].Line {
			mark = ">"
		}
		t.printf("%s %4d  %s", mark, number, lines[number-1])
	}
}
