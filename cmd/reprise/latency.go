package main

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/replay/latency"
)

func latencyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "latency FUNCTION",
		Short: "Give a function's cost as a short program of its inputs",
		Long: `Print a function's latency interface: a Python program that takes the function's inputs and
returns its cost. Its branches are the classes of input. It is fitted to recorded calls, and says
what range it has seen, and how wrong it is on calls that it was not fitted to.

The general form also takes what callers do not choose, such as the size of objects, upstream
calls and cold starts. The form for this deployment takes only the request.

FUNCTION is NAME or NAME.NAMESPACE.`,
		Example: "  reprise latency matrix -o matrix.py && python3 matrix.py '{\"n\": 500}'\n" +
			"  reprise latency checkout --metric time --form deployment --percentile 99 --since 1d",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("name one function, as `reprise ls` shows it"))
			}
			return nil
		},
	}
	l := &latencyDeriver{where: addTargetFlags(cmd), sampled: addSinceUntilFlags(cmd), asJSON: addJSONFlag(cmd, "print JSON")}
	q, flags := &l.query, cmd.Flags()
	q.Resolution, q.Percentile = latency.UsualResolution, 50
	flags.StringVar(&q.Metric, "metric", latency.Instructions, "the `cost`: instructions, memory (operations) or time")
	flags.StringVar(&q.Form, "form", latency.General, "the `form`: general or deployment")
	flags.Var((*percentile)(&q.Percentile), "percentile", "the cost that this much of a class's calls stay within")
	flags.Var((*proportion)(&q.Resolution), "resolution", "the smallest difference in cost to express")
	flags.IntVar(&q.Calls, "calls", 0, "use at most this `many` calls (default 80; 600 for time)")
	flags.BoolVar(&q.Reveal, "reveal", false, "let fields that look like secrets into the program")
	flags.Var((*settings.Size)(&q.Memory), "memory", "the most memory that a replay may use")
	flags.Lookup("memory").DefValue = ""
	flags.BoolVar(&l.samples, "samples", false, "print instead each call's inputs and cost, as JSON Lines")
	flags.StringVarP(&l.output, "output", "o", "", "write to this `file`")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		chosen, err := l.sampled.query(l.where, args[0])
		if err != nil {
			return err
		}
		q.Place, q.Function, q.Since, q.Until = chosen.Place, chosen.Function, chosen.Since, chosen.Until
		q.Metric, q.Form = strings.ToLower(q.Metric), strings.ToLower(q.Form)
		return withOutput(l.where, l.output, func() error { return inNamespace(l.where, &q.Sampled, l.run) })
	}
	return cmd
}

type latencyDeriver struct {
	where   *targetFlags
	sampled *sinceUntilFlags
	query   operation.LatencyQuery
	output  string
	samples bool
	asJSON  *bool
}

func (l *latencyDeriver) run() error {
	if l.samples {
		return run(l.where, operation.ListCosts, l.query, func(s latency.Sample) error { return l.printJSON(s) })
	}
	return run(l.where, operation.Latency, l.query, func(in *latency.Interface) error { return l.print(in, in.Program) })
}

func (l *latencyDeriver) printJSON(value any) error {
	return operation.NewEncoder(l.where.streams.Stdout).Encode(value)
}

func (l *latencyDeriver) print(value any, text string) error {
	if *l.asJSON {
		return l.printJSON(value)
	}
	_, err := io.WriteString(l.where.streams.Stdout, text)
	return err
}

// inNamespace takes NAME.NAMESPACE for that only if no function has the whole name, as python3.11 may.
func inNamespace(where *targetFlags, q *operation.Sampled, do func() error) error {
	err := do()
	name, namespace, hasDot := strings.Cut(q.Function, ".")
	if code := operation.CodeOf(err); hasDot && where.settings.Namespace == "" && (code == operation.NotFound || code == operation.Invalid) {
		q.Function, q.Namespace = name, namespace
		return do()
	}
	return err
}

// A proportion is a flag such as 5% or 0.05.
type proportion float64

func (p *proportion) Type() string   { return "share" }
func (p *proportion) String() string { return fmt.Sprint(100*float64(*p), "%") }

func (p *proportion) Set(text string) error {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if isPercent {
		share /= 100
	} else if share >= 1 {
		return fmt.Errorf("write %s%% if that is meant", digits)
	}
	if err != nil || !(share > 0) {
		return errors.New("write a share above 0, such as 5% or 0.05")
	}
	*p = proportion(share)
	return nil
}

// A percentile is a flag such as 99, 99% or p99.
type percentile float64

func (p *percentile) Type() string   { return "percent" }
func (p *percentile) String() string { return fmt.Sprint(float64(*p)) }

func (p *percentile) Set(text string) error {
	value, err := strconv.ParseFloat(strings.Trim(text, "pP% "), 64)
	if err != nil || !(value >= 1 && value <= 100) {
		return errors.New("write a number from 1 to 100, such as 50 or 99.9")
	}
	*p = percentile(value)
	return nil
}
