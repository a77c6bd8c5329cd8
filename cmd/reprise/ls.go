package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/when"
	"github.com/reprise-faas/reprise/recording/store"
)

type lsFlags struct {
	filter                           store.Filter
	window                           time.Duration
	gaps, recordings, asJSON, reveal bool
}

func lsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [REF]",
		Short: "List recorded calls, the newest first",
		Long: `List recorded calls, the newest first.

A REF is a call's id, an X-Call-Id, or the start of an id. A time is a duration
before now (10m, 2d), a time of day (14:05), a date, or both as in RFC 3339.
If nothing matches, a remark says why.`,
		Example: `  reprise ls --failed --since 1h
  reprise ls --status 5xx --path '/orders/*/pay'
  reprise ls --around 14:05 --grep 'timed? ?out'`,
		Args: cobra.MaximumNArgs(1),
	}
	f, settings := &lsFlags{filter: store.Filter{Explain: true}}, addStoreFlags(cmd)
	f.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := f.complete(cmd, args); err != nil {
			return usageError(cmd, err)
		}
		s, err := settings.open()
		if errors.Is(err, store.ErrNotFound) {
			remark(err.Error())
			return nil
		} else if err != nil {
			return err
		}
		defer s.Close()
		out := bufio.NewWriterSize(os.Stdout, 64<<10)
		if err = (&lister{f, s, out}).print(cmd.Context()); errors.Is(err, store.ErrNotFound) {
			remark(err.Error())
			return nil
		}
		return errors.Join(err, out.Flush())
	}
	return cmd
}

// callFlags mean nothing to a gap or a recording.
var callFlags = []string{"failed", "status", "path", "slower-than", "grep", "call-id", "trace"}

func (f *lsFlags) add(cmd *cobra.Command) {
	flags, filter, now := cmd.Flags(), &f.filter, time.Now()
	flags.SortFlags = false
	parseTime := func(text string) (time.Time, error) { return when.Time(text, now) }
	flags.StringVar(&filter.Function, "function", "", "only calls of the function with this `name`")
	flags.BoolVar(&filter.Failed, "failed", false, "only those that ended in an error, a crash, a timeout or a kill")
	flags.Func("status", "only those with one of these `statuses`, such as 404,5xx", func(text string) error {
		statuses, err := parseStatuses(text)
		filter.Statuses = append(filter.Statuses, statuses...)
		return err
	})
	flags.StringVar(&filter.Path, "path", "", "only those whose path begins with this `text`, or matches it if it has a *")
	flags.Func("since", "only those that started at this `time` or later", into(&filter.Since, parseTime))
	flags.Func("until", "only those that started at this `time` or earlier", into(&filter.Until, parseTime))
	flags.Func("around", "those nearest to this `time`, which may end in a window, as in 14:05+-30s", func(text string) (err error) {
		filter.Around, f.window, err = when.Around(text, now)
		return err
	})
	flags.Func("slower-than", "only those that took longer than this `duration`", into(&filter.SlowerThan, when.Duration))
	flags.Func("grep", "only those with a log line that matches this `regexp`", into(&filter.Grep, regexp.Compile))
	flags.StringVar(&filter.CallID, "call-id", "", "only those with this X-Call-Id `header`")
	flags.StringVar(&filter.Trace, "trace", "", "only those with this trace `id`, or that of this traceparent")
	flags.IntVar(&filter.Limit, "limit", 50, "list at most this many; 0 lists all")
	flags.BoolVar(&f.gaps, "gaps", false, "list the gaps in which calls were not recorded")
	flags.BoolVar(&f.recordings, "recordings", false, "list recordings")
	flags.BoolVar(&f.reveal, "reveal", false, "do not mask secrets")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON Lines")
}

func into[T any](value *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*value, err = parse(text)
		return err
	}
}

func (f *lsFlags) complete(cmd *cobra.Command, args []string) error {
	filter := &f.filter
	if len(args) > 0 {
		filter.Ref = args[0]
	}
	i := slices.IndexFunc(callFlags, cmd.Flags().Changed)
	switch {
	case len(args) > 0 && filter.Ref == "":
		return errors.New("the REF is empty")
	case filter.Limit < 0:
		return errors.New("--limit is a number of rows, or 0 for all")
	case !filter.Until.IsZero() && filter.Since.After(filter.Until):
		return errors.New("--since is later than --until")
	case f.window > 0 && (cmd.Flags().Changed("since") || cmd.Flags().Changed("until")):
		return errors.New("choose either a window in --around, or --since and --until")
	case f.gaps && f.recordings:
		return errors.New("choose one of --gaps and --recordings")
	case f.gaps && filter.Ref != "":
		return errors.New("--gaps takes no REF")
	case i >= 0 && (f.gaps || f.recordings):
		return fmt.Errorf("--%s selects calls, and not gaps or recordings", callFlags[i])
	}
	if f.window > 0 || !filter.Around.IsZero() && (f.gaps || f.recordings) {
		filter.Since, filter.Until = filter.Around.Add(-f.window), filter.Around.Add(f.window)
	}
	return nil
}

// parseStatuses takes a list of statuses and classes. 0 stands for a call that got none.
func parseStatuses(text string) (statuses []int, err error) {
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		item = strings.TrimSpace(item)
		digits := strings.TrimRight(item, "x")
		wild := len(item) - len(digits)
		first, err := strconv.ParseUint(digits+strings.Repeat("0", wild), 10, 16)
		if item != "0" && (err != nil || len(item) != 3 || first < 100) {
			return nil, fmt.Errorf("%q is not a status, such as 404 or 5xx", item)
		}
		for i := range [...]int{1, 10, 100}[wild] {
			statuses = append(statuses, int(first)+i)
		}
	}
	return statuses, nil
}
