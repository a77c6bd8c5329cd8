package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording/store"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [--replay [REF...]]",
		Short: "Check that nothing in the store was changed or lost",
		Long: `Read all of a namespace, in the store and in this machine's spool, and check every signature,
hash and chain. Only what gc and erase left a signed tombstone for may be missing. The keys from
"reprise keys public" are enough, and recorders and gc may go on meanwhile.

--replay also replays a sample of the calls, which needs the decryption key, and gives the share
that is exact. A recording that diverges in the same way twice more is flagged, with the host and
the core that made it. With REFs, it only replays those.

The status is 0 if all is whole, 1 if something is damaged, and 125 if it could not be checked.`,
	}
	where := addTargetFlags(cmd)
	asJSON := addJSONFlag(cmd, "print JSON")
	replays := addSampleFlags(where)
	cmd.Args = replays.checkArguments
	cmd.RunE = func(_ *cobra.Command, refs []string) error {
		if replays.wanted {
			return replays.verify(refs, *asJSON)
		}
		return run(where, operation.Verify, where.place(), func(v *store.Verification) error {
			if !*asJSON {
				printVerification(v)
			} else if err := printJSON(v); err != nil {
				return err
			}
			if !v.Whole {
				return operation.ExitStatus(1)
			}
			return nil
		})
	}
	return cmd
}

func printVerification(v *store.Verification) {
	for _, p := range v.Problems {
		fmt.Printf("%s: %s\n", p.Key, printable.Text(p.Problem))
	}
	verdict := "whole"
	if !v.Whole {
		verdict = "DAMAGED"
	}
	fmt.Printf("%s: %s, %s, %s, %s, %.1f MB\n", verdict, counted(v.Recordings, "recording"), counted(v.Links, "link"),
		counted(v.Objects, "object"), counted(v.Tombstones, "tombstone"), float64(v.Bytes)/1e6)
	if v.Open > 0 {
		fmt.Printf("%s not closed: still being written, or cut short\n", counted(v.Open, "recording"))
	}
	if v.Leftovers > 0 {
		fmt.Printf("%s that no recording uses: harmless, from commits under way, killed recorders or deletions\n", counted(v.Leftovers, "file"))
	}
}
