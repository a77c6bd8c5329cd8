package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/internal/show"
	"github.com/reprise-faas/reprise/replay"
)

// How much of a body is shown.
const (
	abridgedBody = 2 << 10
	jsonBody     = 64 << 10
	fullBody     = 64 << 20
)

type showFlags struct {
	options                                replay.Options
	events, full, noReplay, reveal, asJSON bool
}

func showCommand() *cobra.Command {
	f := showFlags{options: replay.Options{Remark: remark, MaxMemory: replay.DefaultMaxMemory}}
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Print an invocation's timeline, or a recording's events",
		Long: `Print an invocation's request, log lines, outbound calls, objects and response on one
timeline. The response is computed by a replay. Secrets are masked.

A whole recording, or an invocation with --events, is printed as strace would. Each line
has the log and the event's number in it, the thread, the seconds since the recording
started, and the event. A call ends with the seconds that it took.

` + referenceHelp,
		Example: "  reprise show 019b54e2-7c1a\n  reprise show ./failure | grep -v clock_gettime",
		Args:    oneReference,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		out := bufio.NewWriter(os.Stdout)
		ref, err := openReference(cmd.Context(), stored, args[0])
		if unopened, ok := errors.AsType[*unopenedError](err); ok && !f.events {
			err = f.printUnopened(out, unopened)
		} else if err == nil {
			defer ref.Close()
			err = f.print(out, ref)
		}
		return errors.Join(err, out.Flush())
	}
	flags := cmd.Flags()
	addMemoryFlag(cmd, &f.options)
	flags.BoolVar(&f.events, "events", false, "print an invocation's system calls and other events")
	flags.BoolVar(&f.full, "full", false, "print whole bodies, up to 64 MiB")
	flags.BoolVar(&f.noReplay, "no-replay", false, "run no recorded code, and do without the response")
	flags.BoolVar(&f.reveal, "reveal", false, "do not mask secrets")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object, or events as JSON Lines")
	return cmd
}

func (f *showFlags) masker(secrets ...string) *mask.Masker {
	if f.reveal {
		return nil
	}
	return mask.New(secrets...)
}

func (f *showFlags) print(out io.Writer, ref *reference) error {
	masker := f.masker(ref.Recording.Manifest.Secrets...)
	if ref.Invocation == nil {
		return f.printEvents(out, show.Lines(ref.Recording, masker))
	} else if f.events {
		return f.printEvents(out, show.InvocationLines(ref.Recording, ref.Invocation, masker))
	}
	return f.printReport(out, ref, report.Options{Masker: masker, Replay: func(request, response io.Writer) error {
		if f.noReplay {
			return errors.New("--no-replay was given")
		}
		o := ref.options(f.options)
		o.Request, o.Response = request, response
		_, err := replay.Invocation(ref.Recording, ref.Invocation, o)
		return err
	}})
}

func (f *showFlags) printUnopened(out io.Writer, unopened *unopenedError) error {
	if !f.reveal {
		remark("the recording cannot be opened, so secrets are masked only by their names and shapes")
	}
	return f.printReport(out, &reference{Invocation: unopened.invocation},
		report.Options{Masker: f.masker(), Replay: func(_, _ io.Writer) error { return unopened }})
}

func (f *showFlags) printReport(out io.Writer, ref *reference, o report.Options) error {
	if o.MaxBody = abridgedBody; f.full {
		o.MaxBody = fullBody
	} else if f.asJSON {
		o.MaxBody = jsonBody
	}
	r := report.New(ref.Recording, ref.Invocation, o)
	if f.asJSON {
		return newEncoder(out).Encode(r)
	}
	_, err := io.WriteString(out, r.Text())
	return err
}

func (f *showFlags) printEvents(out io.Writer, lines iter.Seq2[show.Line, error]) error {
	encoder := newEncoder(out)
	for line, err := range lines {
		switch {
		case err != nil:
		case f.asJSON:
			err = encoder.Encode(line)
		default:
			_, err = fmt.Fprintln(out, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}
