package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/readlog"
	"github.com/reprise-faas/reprise/internal/when"
)

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show what recording costs, by namespace",
		Long: `Show what recording costs in each namespace: the space in the store, the CPU time of all
supervisors so far, and the memory of those that run. The stub's time counts as the function's.`,
		Args: cobra.NoArgs,
	}
	where, asJSON := addTargetFlags(cmd), addJSONFlag(cmd, "print JSON Lines")
	cmd.RunE = func(*cobra.Command, []string) error {
		megabytes := func(n int64) string { return fmt.Sprintf("%.1f MB", float64(n)/1e6) }
		return list(where, operation.ListUsage, where.place(), *asJSON, func(u operation.Usage) (cells, notes []string) {
			return []string{
				u.Namespace, strconv.Itoa(u.Calls), strconv.Itoa(u.Recordings), megabytes(u.Stored),
				strconv.Itoa(u.Supervisors), roundDuration(u.CPU).String(), megabytes(u.Memory),
			}, nil
		}, "NAMESPACE", "CALLS", "RECORDINGS", "STORED", "SUPERVISORS", "CPU", "MEMORY")
	}
	return cmd
}

func readsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reads [ID]",
		Short: "List who read or changed what",
		Long: `List what was done through the replay service, the newest first; with an ID, only to the calls
whose ids begin so. Commands that open the store directly are not in this log.`,
		Args: cobra.MaximumNArgs(1),
	}
	var q operation.ReadsQuery
	where, flags := addTargetFlags(cmd), cmd.Flags()
	flags.StringVar(&q.Who, "who", "", "only those of admin, or of the token with this `name`")
	flags.BoolVar(&q.Refused, "refused", false, "only refusals")
	flags.Func("since", "only those from this `time` on", into(&q.Since, func(text string) (time.Time, error) { return when.Time(text, time.Now()) }))
	q.Limit = flags.Int("limit", operation.DefaultLimit, "list at most this many; 0 lists all")
	asJSON := addJSONFlag(cmd, "print JSON Lines")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if q.Place = where.place(); len(args) > 0 {
			q.Invocation = args[0]
		}
		return list(where, operation.ListReads, q, *asJSON, func(e *readlog.Entry) (cells, notes []string) {
			if e.Refused != "" {
				notes = []string{"refused: " + e.Refused}
			}
			subject := cmp.Or(e.Invocation, e.Recording, e.Ref, e.Function, e.Token, "-")
			return []string{localTime(e.Time), cmp.Or(e.Who, "-"), e.Address, e.Operation, cmp.Or(e.Namespace, "-"), subject}, notes
		}, "TIME", "WHO", "FROM", "OPERATION", "NAMESPACE", "SUBJECT")
	}
	return cmd
}
