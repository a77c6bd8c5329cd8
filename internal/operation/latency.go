package operation

import (
	"errors"
	"net/http"
	"slices"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/latency"
)

// Latency is `reprise latency`.
var Latency = &Operation[LatencyQuery, *latency.Interface]{Route{
	Name: "deriveInterface", Method: http.MethodPost, Path: "/latency", Role: access.Reveal, Load: Heavy,
	Summary: "Give a short Python program that takes a function's inputs, and returns its cost.",
}, func(s *session, q LatencyQuery, yield func(*latency.Interface) error) error {
	source, err := s.source(q.Sampled)
	if err != nil {
		return err
	}
	derived, err := latency.Derive(s.ctx, source, q.Options)
	return yieldAll([]*latency.Interface{derived}, err, yield)
}}

// ListCosts is `reprise latency --samples`, and the half of `--against` that needs the recordings.
var ListCosts = &Operation[CostsQuery, latency.Sample]{Route{
	Name: "listCosts", Method: http.MethodPost, Path: "/latency/samples", Role: access.Reveal, Load: Heavy, Shape: Lines,
	Summary: "Give the inputs and the cost of each call that a function's interface is made from.",
}, func(s *session, q CostsQuery, yield func(latency.Sample) error) error {
	source, err := s.source(q.Sampled)
	if err != nil {
		return err
	}
	source.Calls = slices.DeleteFunc(source.Calls, func(inv *recording.Invocation) bool {
		return len(q.IDs) > 0 && !slices.Contains(q.IDs, inv.ID.String())
	})
	samples, err := latency.Measure(s.ctx, source, q.Options)
	return yieldAll(samples, err, yield)
}}

// A LatencyQuery says whose interface is wanted, and what it is to be like.
type LatencyQuery struct {
	Sampled
	latency.Options
}

func (q LatencyQuery) check() error { return errors.Join(q.Check(), q.Sampled.check()) }

// A CostsQuery may also say which calls.
type CostsQuery struct {
	LatencyQuery
	IDs []string `query:"id" doc:"Only the calls with these whole ids."`
}
