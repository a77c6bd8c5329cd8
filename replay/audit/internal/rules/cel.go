package rules

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

// maxCost bounds one evaluation, in CEL's units: about a tenth of a second.
const maxCost = 1_000_000

// A subject is what a rule is being asked about.
type subject struct {
	judge   *Judge
	episode *conduct.Episode
	call    *recording.Invocation // a zero one, outside any
	act     *conduct.Act
}

type variable struct {
	kind *cel.Type
	get  func(*subject) any
}

// variables are declared one by one, so that a misspelt name is refused before any call is looked at.
var variables = sync.OnceValue(func() map[string]variable {
	text := func(get func(*subject) string) variable {
		return variable{cel.StringType, func(s *subject) any { return types.String(get(s)) }}
	}
	number := func(get func(*subject) int64) variable {
		return variable{cel.IntType, func(s *subject) any { return types.Int(get(s)) }}
	}
	flag := func(get func(*subject) bool) variable {
		return variable{cel.BoolType, func(s *subject) any { return types.Bool(get(s)) }}
	}
	subjects := func(kinds ...conduct.Kind) variable {
		return variable{cel.ListType(cel.StringType), func(s *subject) any {
			var list []string
			for _, a := range s.episode.Acts {
				if slices.Contains(kinds, a.Kind) {
					list = append(list, a.Subject)
				}
			}
			return list
		}}
	}
	return map[string]variable{
		"call.function": text(func(s *subject) string { return s.episode.Source.Function }),
		"call.callId":   text(func(s *subject) string { return s.call.CallID }),
		"call.method":   text(func(s *subject) string { return s.call.Method }),
		"call.path":     text(func(s *subject) string { return s.call.Target }),
		"call.outcome":  text(func(s *subject) string { return string(s.call.Outcome) }),
		"call.status":   number(func(s *subject) int64 { return int64(s.call.Status) }),
		"call.sent":     number(func(s *subject) int64 { return s.episode.Sent() }),
		"call.received": number(func(s *subject) int64 { return s.episode.Received() }),
		"call.started":  {cel.TimestampType, func(s *subject) any { return s.episode.Started }},
		"call.duration": {cel.DurationType, func(s *subject) any { return s.call.Duration }},

		"call.isCall":    flag(func(s *subject) bool { return s.episode.Call != nil }),
		"call.witnessed": flag(func(s *subject) bool { return s.episode.Witnessed }),

		"call.programs": subjects(conduct.Run),
		"call.reads":    subjects(conduct.Read, conduct.Secret, conduct.Load),
		"call.writes":   subjects(conduct.Write),
		"call.secrets":  subjects(conduct.Secret),
		"call.peers":    subjects(conduct.Peer),
		"call.names":    subjects(conduct.Lookup),
		"call.requests": subjects(conduct.Request),
		"call.objects":  subjects(conduct.ObjectRead, conduct.ObjectWrite),

		"act.kind":     text(func(s *subject) string { return string(s.act.Kind) }),
		"act.subject":  text(func(s *subject) string { return s.act.Subject }),
		"act.detail":   text(func(s *subject) string { return s.act.Detail }),
		"act.count":    number(func(s *subject) int64 { return int64(s.act.Count) }),
		"act.sent":     number(func(s *subject) int64 { return s.act.Out }),
		"act.received": number(func(s *subject) int64 { return s.act.In }),
		"act.refused":  flag(func(s *subject) bool { return s.act.Refused }),
		"act.usual":    flag(func(s *subject) bool { return s.judge.IsUsual(s.act) }),
	}
})

// ResolveName is for CEL.
func (s *subject) ResolveName(name string) (any, bool) {
	v, ok := variables()[name]
	if !ok {
		return nil, false
	}
	return v.get(s), true
}

// Parent is for CEL.
func (s *subject) Parent() interpreter.Activation { return nil }

var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{cel.ExtendedValidations()}
	for name, v := range variables() {
		options = append(options, cel.Variable(name, v.kind))
	}
	return cel.NewEnv(options...)
})

// A Compiled is a user's rule that is ready to run.
type Compiled struct {
	Rule
	program cel.Program
	perAct  bool // it names one; otherwise it is asked once for each episode
}

// Compile checks rules that may come from anywhere.
func Compile(rules []Rule) (all []*Compiled, _ error) {
	for i, rule := range rules {
		c, err := compile(rule, rules[:i])
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, nil
}

func compile(r Rule, earlier []Rule) (*Compiled, error) {
	isNamed, _ := regexp.MatchString(`^[A-Za-z0-9][\w.-]{0,62}$`, r.ID)
	switch {
	case len(earlier) >= maxRules:
		return nil, fmt.Errorf("there may be at most %d rules", maxRules)
	case !isNamed:
		return nil, fmt.Errorf("a rule needs an id of up to 63 letters, digits, dots, - and _, and has %.70q", r.ID)
	case slices.ContainsFunc(append(BuiltIn(), earlier...), func(other Rule) bool { return other.ID == r.ID }):
		return nil, fmt.Errorf("there is a rule %s already; choose another id", r.ID)
	case r.Level != Error && r.Level != Warning && r.Level != Note:
		return nil, fmt.Errorf("rule %s has the level %.40q; choose error, warning or note", r.ID, r.Level)
	case strings.TrimSpace(r.When) == "":
		return nil, fmt.Errorf("rule %s needs a `when`, such as: act.kind == \"write\"", r.ID)
	}
	c := &Compiled{Rule: r}
	if err := c.compile(); err != nil {
		return nil, fmt.Errorf("rule %s: %w", r.ID, err)
	}
	return c, nil
}

func (c *Compiled) compile() error {
	env, err := environment()
	if err != nil {
		return err
	}
	ast, issues := env.Compile(c.When)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		if strings.Contains(first.Message, "undeclared reference") {
			return fmt.Errorf("column %d has an unknown name; the variables are %s",
				first.Location.Column()+1, strings.Join(slices.Sorted(maps.Keys(variables())), ", "))
		}
		return fmt.Errorf("column %d: %s", first.Location.Column()+1, first.Message)
	} else if ast.OutputType() != cel.BoolType {
		return fmt.Errorf("its `when` gives a value of type %s, and has to give true or false", ast.OutputType())
	}
	for _, reference := range ast.NativeRep().ReferenceMap() {
		c.perAct = c.perAct || strings.HasPrefix(reference.Name, "act.")
	}
	if err := checkKinds(c.When); err != nil {
		return err
	}
	c.program, err = env.Program(ast, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
	return err
}

// checkKinds refuses a comparison that could never be true, as such a rule would look as if all were well.
func checkKinds(when string) error {
	for _, match := range regexp.MustCompile(`act\.kind\s*(?:[=!]=\s*(["'][^"']*["'])|in\s*\[([^\]]*)\])`).FindAllStringSubmatch(when, -1) {
		for _, word := range regexp.MustCompile(`["']([^"']*)["']`).FindAllStringSubmatch(match[1]+match[2], -1) {
			if !slices.Contains(conduct.Kinds(), conduct.Kind(word[1])) {
				return fmt.Errorf("no act has the kind %.40q; the kinds are %s", word[1], strings.Trim(fmt.Sprint(conduct.Kinds()), "[]"))
			}
		}
	}
	return nil
}

func (c *Compiled) apply(j *Judge, e *conduct.Episode) error {
	s := &subject{judge: j, episode: e, call: e.Call}
	if e.Call == nil {
		s.call = new(recording.Invocation)
	}
	acts := e.Acts
	if !c.perAct {
		acts = []*conduct.Act{nil}
	}
	for _, s.act = range acts {
		verdict, _, err := c.program.Eval(s)
		if _, costly := errors.AsType[interpreter.EvalCancelledError](err); costly {
			err = errors.New("it takes too long; make it simpler")
		}
		if err != nil {
			return fmt.Errorf("rule %s fails on call %s: %w", c.ID, s.call.ID, err)
		} else if verdict != types.True {
			continue
		}
		f := c.on(s.act, cmp.Or(c.Message, "it matches "+strings.Join(strings.Fields(c.When), " ")))
		if f.Episode = e; s.act != nil && c.Message == "" {
			f.Text = s.act.Describe()
		} else if s.act != nil {
			f.Text += ": " + s.act.Describe()
		}
		j.add(c, 10*mostGrave, f)
	}
	return nil
}
