package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/recording/store"
)

func gcCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Delete recordings that are too old, or do not fit",
		Long: `Upload what is spooled, and delete what has expired, was erased, or was never committed.

A recording expires by chapters, each a keyframe and the events up to the next. The oldest go
first, and those with a failed call last. Pinned calls stay, and so does the current chapter of a
running process. It is safe to run beside recorders, which also do this themselves every six hours,
with the same variables.`,
		Example: "  reprise gc --max-age 2d --max-size 20GiB --dry-run",
		Args:    cobra.NoArgs,
	}
	flags := addStoreFlags(cmd)
	flags.writes = true
	policy, policyErr := settings.Retention()
	cmd.Flags().Var((*settings.Age)(&policy.MaxAge), "max-age", "how long calls are kept (REPRISE_MAX_AGE)")
	cmd.Flags().Var((*settings.Age)(&policy.KeepFailures), "keep-failures", "how long failed calls are kept (REPRISE_KEEP_FAILURES)")
	cmd.Flags().Var((*settings.Size)(&policy.MaxSize), "max-size", "the most that the namespace may take (REPRISE_MAX_SIZE)")
	if policy.MaxSize == 0 {
		cmd.Flags().Lookup("max-size").DefValue = "no limit"
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be deleted, and change nothing")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if policyErr != nil {
			return policyErr
		}
		s, err := flags.open()
		if err != nil {
			return err
		}
		defer s.Close()
		c, err := s.GC(cmd.Context(), store.GCOptions{Retention: policy, DryRun: *dryRun})
		switch {
		case c == nil:
			return err
		case *asJSON:
			err = errors.Join(err, newEncoder(os.Stdout).Encode(c))
		default:
			printCollection(c)
		}
		if policy.MaxSize > 0 && c.Kept > policy.MaxSize {
			remark("the store stays over --max-size: what is left is pinned, or is needed by running processes")
		}
		return err
	}
	return cmd
}

func printCollection(c *store.Collection) {
	deleted, kept := "deleted", "kept"
	if c.DryRun {
		deleted, kept = "would delete", "would keep"
	}
	fmt.Printf("%s %s and %s: %s, %.1f MB\n", deleted, counted(c.Chapters, "chapter"), counted(c.Recordings, "whole recording"),
		counted(c.Objects, "file"), float64(c.Freed)/1e6)
	fmt.Printf("%s %.1f MB\n", kept, float64(c.Kept)/1e6)
}
