package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/replay"
)

func replayCommand() *cobra.Command {
	o := replay.Options{Stdout: os.Stdout, Stderr: os.Stderr, Remark: remark, MaxMemory: replay.DefaultMaxMemory}
	var verbose bool
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Run a recording again",
		Long: `Run a recording again, in a sandbox with no network, files or privileges.

It gives the recorded command's stdout, stderr and exit status, computed afresh.
The status is 125 if the replay diverged, or the recording is incomplete or damaged.`,
		Example: "  reprise replay ./failure",
		Args:    oneReference,
		RunE: func(_ *cobra.Command, args []string) error {
			if !platform.Supported {
				return platform.Unsupported("replay")
			}
			r, err := openReference(args[0])
			if err != nil {
				return err
			}
			defer r.Close()
			result, err := replay.Run(r, o)
			if err != nil {
				return err
			}
			if verbose {
				remark(fmt.Sprintf("exact; events: %d, processes: %d, stretches jumped over: %d",
					result.Events, result.Processes, result.Jumps))
			}
			return exitStatus(result.Status)
		},
	}
	flags := cmd.Flags()
	flags.Var((*byteSize)(&o.MaxMemory), "memory", "the most memory that the replay may use")
	flags.DurationVar(&o.From, "from", 0, "start each process at its first keyframe after this `time` in the recording")
	flags.BoolVarP(&verbose, "verbose", "v", false, "say how much was replayed")
	return cmd
}

// byteSize is a flag such as 512MiB. As for container limits, every unit is a power of 1024.
type byteSize int64

func (s *byteSize) Type() string   { return "size" }
func (s *byteSize) String() string { return fmt.Sprintf("%dMiB", *s>>20) }

func (s *byteSize) Set(text string) error {
	parts := regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([kmgt])(?:i?b?)$`).FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return errors.New("write a size with its unit, such as 512MiB or 8GiB")
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // too large gives infinity
	size := number * float64(int64(1)<<(10*(1+strings.Index("kmgt", parts[2]))))
	if size < 1<<20 || size > 1<<50 {
		return errors.New("the size must be between 1MiB and 1024TiB")
	}
	*s = byteSize(size)
	return nil
}
