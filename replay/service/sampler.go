package service

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay/verify"
)

const (
	sampleSize  = 4  // calls of each namespace in a round
	sampleShare = 20 // the inverse of the share of time that rounds may take
)

// A sampler replays a few new calls now and then, in one worker that takes no slot from a user.
type sampler struct {
	service  *Service
	replays  *prometheus.CounterVec
	suspects *prometheus.CounterVec
	ratio    *prometheus.GaugeVec

	since          time.Time      // the calls before it have had their chance
	exact, checked map[string]int // by namespace
}

func (s *Service) startSampling() error {
	if s.config.VerifyEvery == 0 {
		return nil
	}
	v := newSampler(s)
	for _, c := range []prometheus.Collector{v.replays, v.suspects, v.ratio} {
		if err := s.config.Registry.Register(c); err != nil {
			return err
		}
	}
	go v.run()
	return nil
}

func newSampler(s *Service) *sampler {
	return &sampler{
		service: s, exact: map[string]int{}, checked: map[string]int{},
		replays: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reprise_verify_replays_total", Help: "Calls that were replayed in the background, by what came of it.",
		}, []string{"namespace", "verdict"}),
		suspects: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reprise_verify_suspects_total", Help: "Those that diverge in the same way each time, by where they were recorded.",
		}, []string{"namespace", "host", "core"}),
		ratio: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "reprise_verify_exact_ratio", Help: "The share of those that could be checked which were exact.",
		}, []string{"namespace"}),
	}
}

func (v *sampler) run() {
	s := v.service
	for pause := s.config.VerifyEvery; ; {
		select {
		case <-s.closing.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if err := v.round(); err != nil && s.closing.Err() == nil {
			s.config.Log.Warn("cannot replay a sample of the calls", "error", err)
		}
		pause = max(s.config.VerifyEvery, sampleShare*time.Since(began))
	}
}

func (v *sampler) round() error {
	s := v.service
	ctx, cancel := s.bound(context.Background(), operation.VerifyReplays.Load)
	defer cancel()
	// The cache is left to the calls that users are looking at.
	query := url.Values{"sample": {fmt.Sprint(sampleSize)}, "allNamespaces": {"true"}, "noCache": {"true"}}
	if !v.since.IsZero() {
		query.Set("since", v.since.Format(time.RFC3339Nano))
	}
	began := time.Now()
	err := s.perform(ctx, operation.VerifyReplays, access.Admin(), query, http.NoBody, func(f operation.Frame, _ *bufio.Reader) error {
		var c operation.Checked
		if f.Kind != operation.FrameValue {
			return nil
		} else if err := f.Decode(&c); err != nil {
			return err
		}
		// Another machine's clock may be ahead, and must not hide this one's calls.
		if c.Started.Before(began) && !c.Started.Before(v.since) {
			v.since = c.Started.Add(time.Microsecond)
		}
		v.count(&c)
		return nil
	})
	if err != nil { // or a call that is too much for a worker would be drawn for ever
		v.since = began
	}
	return err
}

func (v *sampler) count(c *operation.Checked) {
	namespace, core := c.Namespace, ""
	if namespace == store.DefaultNamespace { // as the provider's metrics call it
		namespace = faas.DefaultNamespace
	}
	if c.Core != nil {
		core = fmt.Sprint(*c.Core)
	}
	log := v.service.config.Log.With("namespace", namespace, "function", c.Function, "ref", c.Ref, "event", fmt.Sprint(c.Log, ":", c.Event))
	switch v.replays.WithLabelValues(namespace, string(c.Verdict)).Inc(); c.Verdict {
	case verify.Unchecked:
		return
	case verify.Exact:
		v.exact[namespace]++
	case verify.Suspect:
		v.suspects.WithLabelValues(namespace, c.Host, core).Inc()
		log.Warn("a recording diverges in the same way on each replay: the recorder or the hardware is at fault", "host", c.Host, "core", core)
	default:
		log.Warn("the replays of a recording disagree: it lacks an input, or this machine is at fault")
	}
	v.checked[namespace]++
	v.ratio.WithLabelValues(namespace).Set(float64(v.exact[namespace]) / float64(v.checked[namespace]))
}
