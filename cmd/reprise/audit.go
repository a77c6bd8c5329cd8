package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/when"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/audit"
)

type auditFlags struct {
	query            operation.AuditQuery
	replayed         operation.Replayed // for its memory
	ruleFiles        []string
	format           string
	asJSON, exitCode bool
	bundle, hold     string
}

func auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [REF]",
		Short: "Tell what a call touched, or find the suspect calls of a period",
		Long: `With a REF, tell what that call did: its processes, files, secrets, peers and objects, each with
the line of your code behind it; the calls that wrote what it read; and those that it affected.

Without one, run rules over the calls of a period, and name those that run a shell or a new program,
reach a new peer, plant a file or run one, send a secret, or depart from the function's habits.

The logs are held against what the kernel saw, where it was watching. A disagreement is a finding.

` + referenceHelp,
		Example: `  reprise audit --function checkout --since 7d
  reprise audit 019b54e2-7c1a --format dot | dot -Tsvg > incident.svg
  reprise audit --since 7d --rules ours.yaml --hold case-14 --bundle case-14.zip`,
		Args: cobra.MaximumNArgs(1),
	}
	f, where := new(auditFlags), addTargetFlags(cmd)
	f.add(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.query.Place = where.place(); len(args) > 0 {
			f.query.Ref = where.named(args[0]).Ref
		}
		if err := f.complete(len(args) > 0, where.onPath); err != nil {
			return usageError(cmd, err)
		} else if err := f.readRules(); err != nil {
			return err
		}
		return f.run(where)
	}
	return cmd
}

func addPeriodFlags(cmd *cobra.Command, since, until *time.Time, what string) {
	now := time.Now()
	parse := func(text string) (time.Time, error) { return when.Time(text, now) }
	cmd.Flags().Func("since", what+" from this `time` on, such as 7d or 2026-03-01", into(since, parse))
	cmd.Flags().Func("until", what+" up to this `time`", into(until, parse))
}

func (f *auditFlags) add(cmd *cobra.Command) {
	flags, q := cmd.Flags(), &f.query
	flags.SortFlags = false
	flags.StringVar(&q.Function, "function", "", "only calls of the function with this `name`")
	addPeriodFlags(cmd, &q.Since, &q.Until, "calls")
	flags.StringArrayVar(&f.ruleFiles, "rules", nil, "also run the rules in this YAML `file`")
	flags.BoolVar(&q.NoReplay, "no-replay", false, "run no recorded code, and do without stacks and the search for secrets")
	flags.BoolVar(&q.Reveal, "reveal", false, "do not mask secrets")
	flags.StringVar(&f.format, "format", "", "the `form` of the report: text, json, sarif or dot")
	flags.BoolVar(&f.asJSON, "json", false, "the same as --format json")
	flags.BoolVar(&f.exitCode, "exit-code", false, "end with 1 if there is a finding")
	flags.StringVar(&f.hold, "hold", "", "place a legal hold with this `name` on the recordings of the report")
	flags.StringVar(&f.bundle, "bundle", "", "write the report and its recordings to this new `file`, signed")
	addMemoryFlag(cmd, &f.replayed)
}

func (f *auditFlags) complete(hasRef, onPath bool) error {
	switch f.query.Memory = f.replayed.Memory; {
	case hasRef && f.query.Ref == "":
		return errors.New("the REF is empty")
	case f.asJSON && f.format != "" && f.format != "json":
		return errors.New("choose one of --json and --format")
	case !slices.Contains([]string{"", "text", "json", "sarif", "dot"}, f.format):
		return fmt.Errorf("there is no format %.20q; choose text, json, sarif or dot", f.format)
	case f.hold != "" && onPath:
		return errors.New("--hold is for the recordings of a store, and not for a path")
	case f.hold != "":
		return store.CheckHoldName(f.hold)
	}
	return nil
}

func (f *auditFlags) readRules() error {
	const largest = 1 << 20
	for _, path := range f.ruleFiles {
		file, err := os.Open(path)
		if err != nil {
			return fmt.Errorf("cannot read the rules: %w", err)
		}
		text, err := io.ReadAll(io.LimitReader(file, largest+1))
		if err = errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("cannot read the rules: %w", err)
		} else if len(text) > largest {
			return fmt.Errorf("%s is over 1 MiB, which is too much for a file of rules", path)
		}
		rules, err := audit.ParseRules(text)
		if err != nil {
			return fmt.Errorf("%s: %s", path, readable(err.Error()))
		}
		for _, rule := range rules {
			text, _ := json.Marshal(rule) // it has only strings
			f.query.Rules = append(f.query.Rules, string(text))
		}
	}
	return nil
}

func (f *auditFlags) run(where *targetFlags) (err error) {
	var report *audit.Report
	if f.bundle != "" {
		report, err = writeBundle(where, f.query, f.bundle)
	} else {
		err = run(where, operation.Audit, f.query, keep(&report))
	}
	if err != nil {
		return err
	}
	if err = f.print(report); f.hold != "" {
		err = errors.Join(err, holdRecordings(where, f.hold, report))
	}
	if err == nil && f.exitCode && len(report.Findings) > 0 {
		return operation.ExitStatus(1)
	}
	return err
}

func (f *auditFlags) print(report *audit.Report) error {
	switch f.format {
	case "sarif":
		return printJSON(report.SARIF())
	case "dot":
		return printer(false, (*audit.Report).Graph)(report)
	}
	return printer(f.asJSON || f.format == "json", (*audit.Report).Text)(report)
}
