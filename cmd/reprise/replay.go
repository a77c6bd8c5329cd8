package main

import (
	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
)

func replayCommand() *cobra.Command {
	var q operation.ReplayQuery
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Run an invocation or a recording again",
		Long: `Run an invocation or a recording again, in a sandbox with no network, files or privileges.

An invocation gives its response's body on stdout, what the function printed meanwhile
on stderr, and status 0. A recording gives its command's stdout, stderr and exit status.
All are computed afresh. The status is 125 if the replay diverged, or the recording is
incomplete or damaged.

` + referenceHelp,
		Example: "  reprise replay 019b54e2-7c1a\n  reprise replay ./failure",
		Args:    oneReference,
	}
	where, flags := addTargetFlags(cmd), cmd.Flags()
	addMemoryFlag(cmd, &q.Replayed)
	flags.DurationVar(&q.From, "from", 0, "start each process at its first keyframe after this `time` in the recording")
	flags.BoolVarP(&q.Include, "include", "i", false, "print the response's head before its body")
	flags.BoolVarP(&q.Verbose, "verbose", "v", false, "say how much was replayed")
	flags.BoolVar(&q.JSON, "json", false, "print one JSON object that holds the output")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		q.Named = where.named(args[0])
		return run(where, operation.Replay, q, printJSON)
	}
	return cmd
}
