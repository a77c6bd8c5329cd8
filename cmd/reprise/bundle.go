package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/audit"
)

// writeBundle leaves either a whole file or none, and replaces no evidence.
func writeBundle(where *targetFlags, q operation.AuditQuery, path string) (report *audit.Report, _ error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, fmt.Errorf("%s exists: name a new file for the bundle", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return nil, err
	}
	defer os.Remove(f.Name())
	where.streams.Stdout = f
	err = run(where, operation.Evidence, q, keep(&report))
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err == nil {
		remark(fmt.Sprintf("wrote %s, with %s; `reprise verify --bundle %[1]s --keys PUBLIC-KEYS` checks it", path, counted(len(report.Recordings), "recording")))
	}
	return report, err
}

// withBundles lets `reprise verify` check a file in place of a store.
func withBundles(verify *cobra.Command) *cobra.Command {
	flags, verifyStore := verify.Flags(), verify.RunE
	path := flags.String("bundle", "", "check this `file` from \"reprise audit --bundle\", and no store")
	verify.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !flags.Changed("bundle") {
			return verifyStore(cmd, args)
		}
		flags.Visit(func(f *pflag.Flag) {
			if !slices.Contains([]string{"bundle", "keys", "keys-command", "json"}, f.Name) {
				err = usageError(cmd, fmt.Errorf("--%s does not go with --bundle, which needs only keys", f.Name))
			}
		})
		if err != nil {
			return err
		}
		var keys storeFlags
		keys.settings.KeysFile, keys.settings.KeysCommand = flags.Lookup("keys").Value.String(), flags.Lookup("keys-command").Value.String()
		asJSON, _ := flags.GetBool("json")
		return verifyBundle(cmd, *path, &keys, asJSON)
	}
	return verify
}

func verifyBundle(cmd *cobra.Command, path string, keys *storeFlags, asJSON bool) error {
	config, err := keys.config()
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	v, err := store.VerifyBundle(cmd.Context(), config, f, info.Size())
	if err != nil {
		return fmt.Errorf("cannot verify %s: %s", path, readable(err.Error()))
	} else if err := printer(asJSON, describeBundle)(v); err != nil || v.Whole {
		return err
	}
	return operation.ExitStatus(1)
}

func describeBundle(v *store.BundleVerification) (text string) {
	for _, p := range v.Problems {
		text += readable(p.Key+": "+p.Problem) + "\n"
	}
	if !v.Whole {
		return text + "DAMAGED: nothing in the bundle is to be relied on\n"
	}
	for _, r := range v.Bundle.Recordings {
		state := "closed"
		if !r.Closed {
			state = "not closed"
		}
		text += fmt.Sprintf("%s  %s  %s, %s\n", r.ID, readable(r.Function), counted(int(r.Links), "link"), state)
	}
	return text + fmt.Sprintf("whole: a report and %s of namespace %s, signed on %s by key %s\n",
		counted(len(v.Bundle.Recordings), "recording"), v.Bundle.Namespace, localTime(v.Bundle.Made), v.Signer)
}
