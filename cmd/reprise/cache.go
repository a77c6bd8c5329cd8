package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/replay/cache"
)

// statusFound is for a check that has worked, and has found something wrong.
const statusFound = 1

type cacheInspector struct {
	where             *targetFlags
	query             operation.CacheQuery
	projector, output string
	asJSON            *bool
}

func cacheCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cache REF...",
		Short: "Say what calls do to a processor's caches",
		Long: `Replay calls with all their accesses to memory, and give each one's footprint, and its hits and
misses in three levels of inclusive cache. With four calls or more, also give the footprint as a
function of their inputs.

With --secret, list instead the branches and the addresses that depend on a secret, and end with
status 1 if your code has any. A secret is env:NAME, header:NAME, field:NAME of the request,
file:PATH, or symbol:NAME for a global variable. A plain NAME may be any of those.

With --projector, give each call's accesses to a command of your own, on its stdin.

` + referenceHelp,
		Example: "  reprise cache 019b54e2-7c1a --l2 2M,16\n  reprise cache ./recording --secret env:SIGNING_KEY\n" +
			"  reprise cache 019b54e2-7c1a --projector 'python3 pages.py'",
	}
	c, flags, usual := &cacheInspector{where: addTargetFlags(cmd)}, cmd.Flags(), cache.Usual()
	flags.StringVar(&c.query.L1i, "l1i", usual.L1i, "the `size,ways` of the first cache for instructions")
	flags.StringVar(&c.query.L1d, "l1d", usual.L1d, "the `size,ways` of the first cache for data")
	flags.StringVar(&c.query.L2, "l2", usual.L2, "the `size,ways` of the second level")
	flags.StringVar(&c.query.L3, "l3", usual.L3, "the `size,ways` of the third level")
	flags.IntVar(&c.query.Line, "line", usual.Line, "the size of a line, in `bytes`")
	flags.BoolVar(&c.query.Prefetch, "prefetch", false, "have a miss in L1d bring in the next line too")
	flags.BoolVar(&c.query.Warm, "warm", false, "begin with the caches as the same call would leave them, and not empty")
	flags.StringArrayVar(&c.query.Secrets, "secret", nil, "find what depends on the secret with this `name`; may be repeated")
	flags.StringVar(&c.projector, "projector", "", "run this shell `command` for each call, with its accesses as stdin")
	flags.StringVarP(&c.output, "output", "o", "", "write one call's accesses to this `file`, as a projector gets them")
	flags.BoolVar(&c.query.Reveal, "reveal", false, "do not mask secrets among the inputs")
	flags.IntVar(&c.query.Log, "log", 0, "the process to look at, by the `number` of its log")
	addMemoryFlag(cmd, &c.query.Replayed)
	c.asJSON = addJSONFlag(cmd, "print JSON Lines")
	cmd.MarkFlagsMutuallyExclusive("secret", "projector", "output")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch simulates := len(c.query.Secrets) == 0 && c.projector == "" && c.output == ""; {
		case len(args) == 0 || len(args) > 1 && c.output != "":
			return oneReference(cmd, args)
		case !simulates && slices.ContainsFunc([]string{"l1i", "l1d", "l2", "l3", "line", "prefetch", "warm"}, flags.Changed):
			return usageError(cmd, errors.New("no cache is simulated with --secret, --projector or --output"))
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, refs []string) error {
		if c.projector == "" && c.output == "" {
			return c.report(refs)
		}
		for _, ref := range refs {
			c.query.Named = c.where.named(ref)
			if err := withOutput(c.where, c.output, c.project); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func (c *cacheInspector) report(refs []string) error {
	var reports []*cache.Report
	for _, ref := range refs {
		c.query.Named = c.where.named(ref)
		var r *cache.Report
		if err := run(c.where, operation.Cache, c.query, keep(&r)); err != nil {
			return err
		} else if len(reports) > 0 && !*c.asJSON {
			fmt.Println()
		}
		if err := printer(*c.asJSON, func(r *cache.Report) string { return r.Text(ref) })(r); err != nil {
			return err
		}
		reports = append(reports, r)
	}
	switch growth := cache.Grow(reports); {
	case slices.ContainsFunc(reports, (*cache.Report).Leaks):
		return operation.ExitStatus(statusFound)
	case growth != nil && *c.asJSON:
		return printJSON(map[string]any{"growth": growth})
	case growth != nil:
		fmt.Print("\n", growth.Text())
	case len(refs) > 1 && len(c.query.Secrets) == 0:
		remark("with four calls or more, the footprint is also given as a function of their inputs")
	}
	return nil
}

// project runs the projector here, wherever the replay is.
func (c *cacheInspector) project() error {
	distil := func() error {
		return run(c.where, operation.Distil, c.query.DistilQuery, func(struct{}) error { return nil })
	}
	if c.projector == "" {
		return distil()
	}
	cmd := exec.Command("sh", "-c", c.projector)
	if runtime.GOOS == "windows" {
		cmd = exec.Command("cmd", "/C", c.projector)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	pipe, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return fmt.Errorf("cannot start the projector: %w", err)
	}
	input := &lazyReader{Writer: pipe}
	c.where.streams.Stdout = input
	err = distil()
	if _ = pipe.Close(); input.hasLeft {
		err = nil
	}
	if failure := cmd.Wait(); failure != nil && err == nil {
		return fmt.Errorf("the projector has failed: %w", failure)
	}
	return err
}

// A lazyReader is a pipe's, which may have seen enough before the end.
type lazyReader struct {
	io.Writer
	hasLeft bool
}

func (r *lazyReader) Write(p []byte) (int, error) {
	n, err := r.Writer.Write(p)
	r.hasLeft = err != nil
	return n, err
}
