package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording/store"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that nothing in the store was changed or lost",
		Long: `Read all of a namespace, in the store and in this machine's spool, and check every signature,
hash and chain. Only what gc and erase left a signed tombstone for may be missing. The keys from
"reprise keys public" are enough, and recorders and gc may go on meanwhile.

The status is 0 if all is whole, 1 if something is damaged, and 125 if it could not be checked.`,
		Args: cobra.NoArgs,
	}
	flags := addStoreFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		s, err := flags.open()
		if err != nil {
			return err
		}
		defer s.Close()
		v, err := s.Verify(cmd.Context(), store.VerifyOptions{Remark: remark})
		if err != nil {
			return err
		}
		if !*asJSON {
			printVerification(v)
		} else if err := newEncoder(os.Stdout).Encode(v); err != nil {
			return err
		}
		if !v.Whole {
			return exitStatus(1)
		}
		return nil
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

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
