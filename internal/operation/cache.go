package operation

import (
	"errors"
	"net/http"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/replay/cache"
)

// Cache is `reprise cache`, for one REF.
var Cache = &Operation[CacheQuery, *cache.Report]{Route{
	Name: "simulateCache", Method: http.MethodPost, Path: "/invocations/{ref}/cache", Role: access.Reveal, Load: Heavy,
	Summary: "Run a call again, and give its footprint and its misses in a model of caches; or what depends on a secret.",
}, func(s *session, q CacheQuery, yield func(*cache.Report) error) error {
	t, err := s.measured(q.Debugged, q.Reveal)
	var report *cache.Report
	if err == nil && len(q.Secrets) > 0 {
		report, err = cache.FindLeaks(s.ctx, t, q.Secrets)
	} else if err == nil {
		report, err = cache.Simulate(s.ctx, t, q.Model)
	}
	return yieldAll([]*cache.Report{report}, err, yield)
}}

// Distil gives what a user's projector reads.
var Distil = &Operation[DistilQuery, struct{}]{Route{
	Name: "distil", Method: http.MethodPost, Path: "/invocations/{ref}/distillate", Role: access.Reveal, Load: Heavy, Shape: Bytes,
	Summary: "Run a call again, and give all its accesses to memory: some ten bytes for each instruction.",
}, func(s *session, q DistilQuery, _ func(struct{}) error) error {
	t, err := s.measured(q.Debugged, q.Reveal)
	if err != nil {
		return err
	}
	return cache.Distil(s.ctx, t, s.Stdout)
}}

// A DistilQuery says whose accesses are wanted.
type DistilQuery struct {
	Debugged
	Reveal bool `query:"reveal" doc:"Do not mask secrets among the inputs."`
}

// A CacheQuery says what to ask of them.
type CacheQuery struct {
	DistilQuery
	cache.Model
	Secrets []string `query:"secret" doc:"NAME, env:NAME, header:NAME, field:NAME, file:PATH or symbol:NAME. With one, no cache is simulated."`
}

func (q CacheQuery) check() error {
	return errors.Join(q.Check(), cache.CheckSecrets(q.Secrets), q.Debugged.check())
}
