package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/report"
	"github.com/reprise-faas/reprise/internal/show"
)

func showCommand() *cobra.Command {
	var q operation.ShowQuery
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Print an invocation's timeline, or a recording's events",
		Long: `Print an invocation's request, log lines, outbound calls, objects and response on one
timeline. The response is computed by a replay. Secrets are masked.

A whole recording, or an invocation with --events, is printed as strace would. Each line
has the log and the event's number in it, the thread, the seconds since the recording
started, and the event. A call ends with the seconds that it took.

--lines lists the lines of your own Python, Node.js or Go code as they ran, each with the
local variables that it changed.

` + referenceHelp,
		Example: "  reprise show 019b54e2-7c1a\n  reprise show ./failure | grep -v clock_gettime",
		Args:    oneReference,
	}
	where, flags := addTargetFlags(cmd), cmd.Flags()
	addMemoryFlag(cmd, &q.Replayed)
	events := flags.Bool("events", false, "print an invocation's system calls and other events")
	full := flags.Bool("full", false, "print whole bodies, up to 64 MiB")
	flags.BoolVar(&q.NoReplay, "no-replay", false, "run no recorded code, and do without the response")
	flags.BoolVar(&q.Reveal, "reveal", false, "do not mask secrets")
	asJSON := addJSONFlag(cmd, "print one JSON object, or events as JSON Lines")
	lines, log := flags.Bool("lines", false, "print the lines of your code that ran, with the values that changed"), addLogFlag(cmd)
	limit := flags.Int("limit", operation.UsualLines, "print at most this `many` lines, with --lines")
	for _, other := range []string{"events", "full", "no-replay"} {
		cmd.MarkFlagsMutuallyExclusive("lines", other)
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if q.Named = where.named(args[0]); *full {
			q.MaxBody = operation.FullBody
		} else if !*asJSON {
			q.MaxBody = operation.AbridgedBody
		}
		if *lines {
			query := operation.LinesQuery{Debugged: operation.Debugged{Replayed: q.Replayed, Log: *log}, Limit: limit, Reveal: q.Reveal}
			return run(where, operation.ListLines, query, printer(*asJSON, new(lineDescriber).describe))
		} else if flags.Changed("limit") || *log != 0 {
			return usageError(cmd, errors.New("--limit and --log go with --lines"))
		}
		if !*events {
			err := run(where, operation.Show, q, printer(*asJSON, (*report.Report).Text))
			if operation.CodeOf(err) != operation.WholeRecording {
				return err
			}
		}
		return printEvents(where, operation.EventsQuery{Named: q.Named, Reveal: q.Reveal}, *asJSON)
	}
	return cmd
}

func printEvents(where *targetFlags, q operation.EventsQuery, asJSON bool) error {
	out := bufio.NewWriter(os.Stdout)
	encoder := operation.NewEncoder(out)
	err := run(where, operation.Events, q, func(line show.Line) error {
		if asJSON {
			return encoder.Encode(line)
		}
		_, err := fmt.Fprintln(out, line)
		return err
	})
	return errors.Join(err, out.Flush())
}
