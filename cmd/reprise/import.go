package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
)

func importCommand() *cobra.Command {
	var q operation.ImportQuery
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Put an exported invocation into the store",
		Long: `Put an exported invocation into the store, under its own id, and print that id.

Nothing is added if the store has the invocation. It expires as any call does, unless it is pinned.`,
		Example: "  reprise import failure.reprise",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("name one file that `reprise export` wrote"))
			}
			return nil
		},
	}
	where := addTargetFlags(cmd)
	cmd.Flags().BoolVar(&q.Pin, "pin", false, "keep it whatever the retention")
	asJSON := addJSONFlag(cmd, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		// A pipe could block for ever, and an archive is read from its end.
		if info, err := os.Stat(args[0]); err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file: name one that `reprise export` wrote", args[0])
		}
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer f.Close()
		q.Place, q.Name, where.streams.Input = where.place(), args[0], f
		return run(where, operation.Import, q, printer(*asJSON, describeImported))
	}
	return cmd
}

func pinCommand() *cobra.Command {
	var q operation.Replayed
	cmd := &cobra.Command{
		Use:   "pin REF",
		Short: "Keep an invocation for good",
		Long: `Keep an invocation for good, and print its id.

It is copied, with the bytes of the objects that it read, into a recording of its own that does
not expire. So it replays after retention has passed, and after those versions are deleted.
` + "`reprise erase` removes it.\n\n" + referenceHelp,
		Example: "  reprise pin 019b54e2-7c1a",
		Args:    oneReference,
	}
	where := addTargetFlags(cmd)
	asJSON := addJSONFlag(cmd, "print JSON")
	addMemoryFlag(cmd, &q)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		q.Named = where.named(args[0])
		return run(where, operation.Pin, q, printer(*asJSON, describeImported))
	}
	return cmd
}

func describeImported(i operation.Imported) string { return i.ID.String() + "\n" }
