package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/replay"
)

// referenceHelp is for the commands that take a REF.
const referenceHelp = `REF is an invocation's id or a unique prefix of one, an X-Call-Id, a recording's id,
or a path that starts with . or /: an exported file, or a folder that record -o wrote.`

func oneReference(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usageError(cmd, errors.New("name one recording or invocation, such as ./recording or an id from `reprise ls`"))
	}
	return nil
}

func addMemoryFlag(cmd *cobra.Command, q *operation.Replayed) {
	const name = "memory"
	cmd.Flags().Var((*settings.Size)(&q.Memory), name, "the most memory that the replay may use")
	cmd.Flags().Lookup(name).DefValue = new(settings.Size(replay.DefaultMaxMemory)).String()
}
