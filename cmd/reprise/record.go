package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/recorder"
)

const standbyName = "standby"

func recordCommand() *cobra.Command {
	o := recorder.Options{StandbyArgs: []string{standbyName}}
	cmd := &cobra.Command{
		Use:   "record [-o DIR] [--name NAME] -- COMMAND...",
		Short: "Run a command and record it",
		Long: `Run a command and record it, with every process that it starts.

Its input, output, signals and exit status pass through; after signal N the status
is 128+N. The status is 125 if the command could not be started.`,
		Example:               "  reprise record -o failure -- python3 app.py",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case !platform.Supported:
				return platform.Unsupported("recording")
			case len(args) == 0:
				return usageError(cmd, errors.New("name a command to record"))
			case o.KeyframeInterval < 0:
				return usageError(cmd, errors.New("--keyframe-every cannot be negative"))
			}
			o.Command = args
			return record(o)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&o.Dir, "output", "o", "", "an empty or new `folder` for the recording (default: one under REPRISE_HOME)")
	flags.StringVar(&o.Name, "name", "", "a `label` for the recording")
	flags.DurationVar(&o.KeyframeInterval, "keyframe-every", 0, "take keyframes, at which a replay can start, at this `interval`")
	return cmd
}

func record(o recorder.Options) error {
	data := home()
	if data != "" {
		o.CacheDir = filepath.Join(data, "cache")
	}
	chosen := o.Dir == ""
	if chosen {
		if data == "" {
			return errors.New("there is no data folder: name a folder with -o, or set REPRISE_HOME")
		}
		dir, err := filepath.Abs(filepath.Join(data, "recordings"))
		if err != nil {
			return err
		}
		o.Dir = filepath.Join(dir, fmt.Sprintf("%s-%d", time.Now().Format("20060102-150405"), os.Getpid()))
	}
	result, err := recorder.Record(o)
	if err != nil {
		return err
	}
	for _, reason := range result.Gaps {
		remark("the recording has a gap: " + reason)
	}
	if result.Err != nil {
		remark(result.Err.Error())
	} else if chosen {
		remark("to replay this run: reprise replay " + o.Dir)
	}
	if status, ok := result.State.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(result.State.ExitCode())
}

func standbyCommand() *cobra.Command {
	return &cobra.Command{
		Use:    standbyName,
		Short:  "Take over a recording if its supervisor dies; record starts this itself",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return recorder.Standby() },
	}
}
