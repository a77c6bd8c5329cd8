package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/controls"
	"github.com/reprise-faas/reprise/internal/operation"
)

const scopeHelp = "Name a function, as NAME or NAME.NAMESPACE; or give only --namespace; or --all."

// scopeFlags are those of a command that changes the operator's rules.
type scopeFlags struct {
	*targetFlags
	function    string
	all, asJSON bool
}

func addScopeFlags(cmd *cobra.Command) *scopeFlags {
	f := &scopeFlags{targetFlags: addTargetFlags(cmd)}
	cmd.Flags().StringVar(&f.function, "function", "", "the function's `name`, in place of the argument")
	cmd.Flags().BoolVar(&f.all, "all", false, "every function in every namespace")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print JSON")
	return f
}

func (f *scopeFlags) scope(args []string) operation.Scope {
	q := operation.Scope{Place: f.place(), Function: cmp.Or(strings.Join(args, ""), f.function), All: f.all}
	if f.all {
		q.Namespace = f.settings.Namespace // the variable is only a default
	}
	if name, namespace, ok := strings.Cut(q.Function, "."); ok && len(args) > 0 && f.settings.Namespace == "" {
		q.Function, q.Namespace = name, namespace
	}
	return q
}

func pauseCommand() *cobra.Command {
	return switchCommand(operation.Pause, &cobra.Command{
		Use:   "pause [FUNCTION]",
		Short: "Stop recording, with no restart",
		Long: `Stop recording within 5 seconds. Functions go on running, and no annotation overrides this.
The time until "reprise resume" is listed as a gap.

` + scopeHelp,
		Example: "  reprise pause checkout\n  reprise pause --namespace shop\n  reprise pause --all",
	})
}

func resumeCommand() *cobra.Command {
	return switchCommand(operation.Resume, &cobra.Command{
		Use:   "resume [FUNCTION]",
		Short: "Record again",
		Long:  "Lift every pause within a scope, and forget its crash loops. Recording goes on within 5 seconds.\n\n" + scopeHelp,
	})
}

func switchCommand(op *operation.Operation[operation.Scope, operation.Recorded], cmd *cobra.Command) *cobra.Command {
	f := addScopeFlags(cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return run(f.targetFlags, op, f.scope(args), printer(f.asJSON, describeRecorded))
	}
	return cmd
}

func sampleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sample SHARE [FUNCTION]",
		Short: "Record only a share of replicas",
		Long: `Record only a share of each function's replicas, rounded up: 0.25 or 25%. The narrowest rule
counts, and "default" removes one. It takes effect within 5 seconds, with no restart.

` + scopeHelp,
		Example: "  reprise sample 10% --all\n  reprise sample 1 checkout\n  reprise sample default checkout",
		Args:    cobra.RangeArgs(1, 2),
	}
	f := addScopeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		q := operation.ShareQuery{Scope: f.scope(args[1:]), Clear: args[0] == "default"}
		if !q.Clear {
			if q.Share, err = parseShare(args[0]); err != nil {
				return usageError(cmd, err)
			}
		}
		return run(f.targetFlags, operation.SetShare, q, printer(f.asJSON, describeRecorded))
	}
	return cmd
}

func parseShare(text string) (*float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	share, err := strconv.ParseFloat(number, 64)
	if percent {
		share /= 100
	}
	if err != nil || !(share >= 0 && share <= 1) {
		return nil, errors.New(`the share is a number from 0 to 1, a percentage, or "default"`)
	}
	return &share, nil
}

func describeRecorded(r operation.Recorded) string {
	state := "recording " + percentage(r.Share) + " of replicas"
	if r.Paused {
		state = "paused"
	}
	for _, wider := range r.PausedBy {
		state += ", by the pause of " + describeScope(wider)
	}
	return describeScope(r.Scope) + ": " + state + "\n"
}

func describeScope(s controls.Scope) string {
	switch {
	case s.Namespace == "":
		return "all functions"
	case s.Function == "":
		return "namespace " + readable(s.Namespace)
	}
	return readable(s.Function + "." + s.Namespace)
}

func percentage(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }

func controlsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "controls", Short: "List pauses, shares and crash loops", Args: cobra.NoArgs}
	where, asJSON := addTargetFlags(cmd), addJSONFlag(cmd, "print JSON Lines")
	cmd.RunE = func(*cobra.Command, []string) error {
		return list(where, operation.ListControls, where.place(), *asJSON, func(r controls.Rule) (cells, notes []string) {
			share := "-"
			if r.Share != nil {
				share = percentage(*r.Share)
			}
			if r.CrashLoop != "" {
				notes = []string{"starts without the stub: " + r.CrashLoop}
			}
			return []string{describeScope(r.Scope), strconv.FormatBool(r.Paused), share}, notes
		}, "SCOPE", "PAUSED", "SHARE")
	}
	return cmd
}
