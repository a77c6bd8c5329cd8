package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/when"
)

// sinceUntilFlags choose among a function's calls.
type sinceUntilFlags struct{ since, until string }

func addSinceUntilFlags(cmd *cobra.Command) *sinceUntilFlags {
	f := new(sinceUntilFlags)
	cmd.Flags().StringVar(&f.since, "since", "", "use only calls from this `time` on, such as 1h or 14:05")
	cmd.Flags().StringVar(&f.until, "until", "", "use only calls up to this `time`")
	return f
}

func (f *sinceUntilFlags) query(where *targetFlags, function string) (q operation.Sampled, err error) {
	q = operation.Sampled{Place: where.place(), Function: function}
	for flag, each := range map[string]struct {
		text string
		time *time.Time
	}{"since": {f.since, &q.Since}, "until": {f.until, &q.Until}} {
		if each.text == "" {
			continue
		} else if *each.time, err = when.Time(each.text, time.Now()); err != nil {
			return q, fmt.Errorf("--%s: %w", flag, err)
		}
	}
	return q, nil
}

// withOutput sends an operation's bytes to a file, if one is named. That is replaced only by a whole one, which
// only its owner may read.
func withOutput(where *targetFlags, name string, do func() error) error {
	if name == "" {
		return do()
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() { // such as a pipe
		f, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		where.streams.Stdout = f
		return cmp.Or(do(), f.Close())
	}
	f, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	defer os.Remove(f.Name())
	where.streams.Stdout = f
	if err := cmp.Or(do(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), name)
}
