package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/doctor"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/recording/store"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	var buckets []string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can record and replay",
		Long: `Try each feature of the kernel and the CPU that Reprise uses, and name the remedy
for any that is missing. The status is 1 if recording or replay cannot work.

Also warn of S3 buckets that keep no versions, or drop them sooner than retention
drops calls. That covers those that recent calls have read, and the store's own.`,
		Args: cobra.NoArgs,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ofBuckets, err := checkBuckets(cmd.Context(), stored, buckets)
		if err != nil {
			return err
		}
		var status operation.ExitStatus
		for _, check := range append(doctor.Run(cmd.Context()), ofBuckets...) {
			if check.Status == doctor.Missing && check.Needed != "" {
				status = 1
			}
			if !asJSON {
				printCheck(check)
			} else if err := printJSON(check); err != nil {
				return err
			}
		}
		return status
	}
	cmd.Flags().StringArrayVar(&buckets, "bucket", nil, "also check this `bucket`: NAME, or s3://NAME/PREFIX?endpoint=URL&region=R")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}

func checkBuckets(ctx context.Context, stored *storeFlags, named []string) (checks []doctor.Check, err error) {
	retention, err := settings.Retention()
	if err != nil {
		return nil, err
	}
	config, err := stored.config()
	if err != nil {
		return nil, err
	}
	for _, location := range named {
		check, err := doctor.NamedBucket(ctx, location, os.Environ(), retention.Longest())
		if err != nil {
			return nil, fmt.Errorf("--bucket: %w", err)
		}
		checks = append(checks, check)
	}
	if strings.HasPrefix(config.Location, "s3://") {
		checks = append(checks, doctor.StoreBucket(ctx, config.Location, os.Environ()))
	} else if _, err := os.Stat(cmp.Or(config.Location, filepath.Join(config.Home, "store"))); err != nil || config.Home == "" {
		return checks, nil // nothing was recorded
	}
	config.ExistingKeys = true
	s, err := store.Open(config)
	if err != nil {
		return append(checks, doctor.UnknownBuckets(err)), nil
	}
	defer s.Close()
	return append(checks, doctor.RecentBuckets(ctx, s, retention.Longest())...), nil
}

func printCheck(c doctor.Check) {
	fmt.Printf("%-8s %s: %s\n", c.Status, c.Name, c.Detail)
	switch {
	case c.Status == doctor.OK:
	case c.Status == doctor.Warning:
		fmt.Printf("%-8s remedy: %s\n", "", c.Remedy)
	case c.Needed == "":
		fmt.Printf("%-8s optional; remedy: %s\n", "", c.Remedy)
	default:
		fmt.Printf("%-8s needed for %s; remedy: %s\n", "", c.Needed, c.Remedy)
	}
}
