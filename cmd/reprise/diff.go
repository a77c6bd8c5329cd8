package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/replay/compare"
)

func diffCommand() *cobra.Command {
	var q operation.DiffQuery
	cmd := &cobra.Command{
		Use:   "diff A [B]",
		Short: "Say why one invocation failed, or was slow, when another was not",
		Long: `Replay two invocations, and print how they differ: in their requests, the objects that they
read, their outbound calls and their responses; at which line of your Python, Node.js or Go
code their paths part; and where their time went. Secrets are masked.

Without B, that is the nearest call to the same path which failed if A did not, or the reverse.

A and B are each an invocation's id or a unique prefix of one, an X-Call-Id, or the path of
an exported file, which starts with . or /.`,
		Example: "  reprise diff 019b54e2-7c1a\n  reprise diff 019b54e2-7c1a ./good.reprise",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 1 || len(args) > 2 || slices.Contains(args, "") {
				return usageError(cmd, errors.New("name two invocations, such as ids from `reprise ls`"))
			}
			return nil
		},
	}
	where := addTargetFlags(cmd)
	addMemoryFlag(cmd, &q.Replayed)
	cmd.Flags().BoolVar(&q.Reveal, "reveal", false, "do not mask secrets")
	asJSON := addJSONFlag(cmd, "print one JSON object")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if q.Named = where.first(args); len(args) == 2 {
			q.Other = args[1]
		}
		return run(where, operation.Diff, q, printer(*asJSON, (*compare.Comparison).Text))
	}
	return cmd
}

// first is named for a command with several REFs. It works on this machine if any is a path.
func (f *targetFlags) first(refs []string) operation.Named {
	named := f.named(refs[0])
	f.onPath = slices.ContainsFunc(refs, operation.IsPath)
	return named
}
