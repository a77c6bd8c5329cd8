package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/replay/latency"
	"github.com/reprise-faas/reprise/replay/rerun"
)

func latencyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "latency FUNCTION [--against IMAGE | --against-source FOLDER | -- COMMAND...]",
		Short: "Give a function's cost as a short program of its inputs",
		Long: `Print a function's latency interface: a Python program that takes the function's inputs and
returns its cost. Its branches are the classes of input. It is fitted to recorded calls, and says
what range it has seen, and how wrong it is on calls that it was not fitted to.

The general form also takes what callers do not choose, such as the size of objects, upstream
calls and cold starts. The form for this deployment takes only the request.

With a new version, make the recorded calls to that in a sandbox, as rerun does, and say by how
much each class of input costs more or less. The status is 1 if any is slower by the threshold,
and otherwise 2 if some calls could not be compared.

FUNCTION is NAME or NAME.NAMESPACE.`,
		Example: "  reprise latency matrix -o matrix.py && python3 matrix.py '{\"n\": 500}'\n" +
			"  reprise latency checkout --metric time --form deployment --percentile 99 --since 1d\n" +
			"  reprise latency checkout --against checkout:next",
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
	flags.StringVar(&l.candidate.Image, "against", "", "compare with this `image`")
	flags.StringVar(&l.candidate.Source, "against-source", "", "compare with the recorded code, with this `folder` laid over it")
	flags.StringArrayVarP(&l.candidate.Env, "env", "e", nil, "set a `NAME=VALUE` for the new version; may be repeated")
	l.threshold = latency.UsualThreshold
	flags.Var(&l.threshold, "threshold", "how much more a class may cost in the new version")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := l.check(cmd, args); err != nil {
			return usageError(cmd, err)
		}
		return nil
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		chosen, err := l.sampled.query(l.where, args[0])
		if err != nil {
			return err
		}
		q.Place, q.Function, q.Since, q.Until = chosen.Place, chosen.Function, chosen.Since, chosen.Until
		return cmp.Or(withOutput(l.where, l.output, func() error { return inNamespace(l.where, &q.Sampled, l.run) }), l.status)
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

	candidate rerun.Options
	threshold proportion
	status    error // of a comparison, whose report is to be kept
}

func (l *latencyDeriver) compares() bool {
	return l.candidate.Image != "" || l.candidate.Source != "" || len(l.candidate.Command) > 0
}

func (l *latencyDeriver) check(cmd *cobra.Command, args []string) error {
	const mostCompared = 250
	given, q := cmd.Flags().Changed, &l.query
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, l.candidate.Command = args[:dash], args[dash:]
	}
	switch q.Metric, q.Form = strings.ToLower(q.Metric), strings.ToLower(q.Form); {
	case len(args) != 1:
		return errors.New("name one function, as `reprise ls` shows it")
	case !l.compares() && (given("against") || given("against-source") || cmd.ArgsLenAtDash() >= 0 || given("env") || given("threshold")):
		return errors.New("name the new version: --against IMAGE, --against-source FOLDER, or -- COMMAND")
	case !l.compares():
	case q.Metric == latency.Time:
		return errors.New("versions are compared by instructions or memory, as a sandbox's time is not a deployment's")
	case l.samples || given("percentile"):
		return errors.New("--samples and --percentile do not go with a new version")
	case q.Calls > mostCompared:
		return fmt.Errorf("at most %d calls can be compared", mostCompared)
	case slices.ContainsFunc(l.candidate.Env, func(v string) bool { return strings.IndexByte(v, '=') < 1 }):
		return errors.New("--env takes NAME=VALUE")
	}
	return nil
}

func (l *latencyDeriver) run() error {
	if l.compares() {
		return l.compare(l.where.cmd.Context())
	} else if l.samples {
		return run(l.where, operation.ListCosts, operation.CostsQuery{LatencyQuery: l.query}, func(s latency.Sample) error { return l.printJSON(s) })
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
