package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/audit"
)

func holdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold [NAME [REF...]]",
		Short: "Place, list or release legal holds",
		Long: `A legal hold keeps whole recordings from gc and from erase, on every machine, until it is released.
It is on the recordings of some calls, or on those of a function and a period. Without --until
that includes all future ones. With no NAME, the holds are listed.`,
		Example: `  reprise hold case-14 --function checkout --since 7d --until now
  reprise hold case-14 019b54e2-7c1a
  reprise hold --release case-14`,
	}
	var q operation.HoldQuery
	where, flags := addTargetFlags(cmd), cmd.Flags()
	flags.StringVar(&q.Function, "function", "", "hold the recordings of the function with this `name`")
	addPeriodFlags(cmd, &q.Since, &q.Until, "hold what was being recorded")
	flags.BoolVar(&q.All, "all", false, "hold all of the namespace")
	release := flags.Bool("release", false, "end the holds with this NAME")
	asJSON := addJSONFlag(cmd, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		scoped := slices.ContainsFunc([]string{"function", "since", "until", "all"}, flags.Changed) || len(args) > 1
		switch q.Place = where.place(); {
		case len(args) == 0 && (scoped || *release):
			return usageError(cmd, errors.New("name the hold, as in `reprise hold case-14`"))
		case len(args) == 0:
			return list(where, operation.ListHolds, q.Place, *asJSON, holdCells, "NAME", "PLACED", "ON")
		case *release && scoped:
			return usageError(cmd, errors.New("--release takes only a NAME, and ends all holds that have it"))
		}
		if q.Name, q.Refs = args[0], args[1:]; *release {
			return run(where, operation.ReleaseHold, q.HoldName, printer(*asJSON, func(r operation.Released) string {
				return fmt.Sprintf("released %s\n", counted(r.Holds, "hold"))
			}))
		}
		return run(where, operation.PlaceHold, q, printer(*asJSON, func(h *store.Hold) string {
			return fmt.Sprintf("%s holds %s\n", h.Name, readable(describeHold(h)))
		}))
	}
	return cmd
}

func holdCells(h *store.Hold) (cells, notes []string) {
	for _, id := range h.Recordings {
		notes = append(notes, id.String())
	}
	return []string{h.Name, localTime(h.Placed), describeHold(h)}, notes
}

func describeHold(h *store.Hold) string {
	if len(h.Recordings) > 0 {
		return counted(len(h.Recordings), "recording")
	}
	text := "the recordings of " + cmp.Or(h.Function, "all functions")
	if !h.Since.IsZero() {
		text += " from " + localTime(h.Since)
	}
	if h.Until.IsZero() {
		return text + ", future ones included"
	}
	return text + " until " + localTime(h.Until)
}

func holdRecordings(where *targetFlags, name string, report *audit.Report) error {
	const most = 200 // that one URL takes
	q := operation.HoldQuery{HoldName: operation.HoldName{Place: where.place(), Name: name}}
	for ids := range slices.Chunk(report.Recordings, most) {
		q.Refs = nil
		for _, id := range ids {
			q.Refs = append(q.Refs, id.String())
		}
		if err := run(where, operation.PlaceHold, q, func(*store.Hold) error { return nil }); err != nil {
			return fmt.Errorf("cannot place the hold: %w", err)
		}
	}
	remark(fmt.Sprintf("%s holds %s", name, counted(len(report.Recordings), "recording")))
	return nil
}
