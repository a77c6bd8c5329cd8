package service

import (
	"bufio"
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/controls"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
)

// Measuring a store reads all its links, so it is done seldom, and a scrape waits only so long for it.
const (
	surveyLife  = 30 * time.Second
	surveyShare = 20 // the inverse of the share of time that may go into it
	surveyWait  = 3 * time.Second
)

// metrics are the service's own.
type metrics struct {
	service  *Service
	requests *prometheus.CounterVec

	replays, calls, stored, supervisors, cpu, memory, paused *prometheus.Desc

	mu       sync.Mutex
	usage    []operation.Usage // from the last survey
	surveyed chan struct{}     // closed when the latest has ended
	due      time.Time         // of the next; zero while one is under way
}

func newMetrics(s *Service) *metrics {
	byNamespace := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, []string{"namespace"}, nil)
	}
	return &metrics{
		service: s, due: time.Now(),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "reprise_service_requests_total", Help: "Requests to the replay service, by how they ended.",
		}, []string{"operation", "code"}),
		replays:     prometheus.NewDesc("reprise_service_replays", "Replays and other heavy requests under way.", nil, nil),
		calls:       byNamespace("reprise_recording_calls", "Calls in the store."),
		stored:      byNamespace("reprise_recording_stored_bytes", "What the recordings take in the store."),
		supervisors: byNamespace("reprise_recording_supervisors", "Supervisors that are running."),
		cpu:         byNamespace("reprise_recording_cpu_seconds_total", "CPU time that supervisors have used."),
		memory:      byNamespace("reprise_recording_memory_bytes", "Resident memory of the running supervisors."),
		paused:      byNamespace("reprise_recording_paused", "Whether recording is paused in the whole namespace."),
	}
}

func (m *metrics) count(name string, code operation.Code) {
	m.requests.WithLabelValues(name, cmp.Or(string(code), "ok")).Inc()
}

func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	m.requests.Describe(to)
	for _, d := range []*prometheus.Desc{m.replays, m.calls, m.stored, m.supervisors, m.cpu, m.memory, m.paused} {
		to <- d
	}
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	m.requests.Collect(to)
	to <- prometheus.MustNewConstMetric(m.replays, prometheus.GaugeValue, float64(len(m.service.slots[operation.Heavy])))
	send := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, namespace string) {
		if namespace == store.DefaultNamespace { // as the provider's metrics call it
			namespace = faas.DefaultNamespace
		}
		if metric, err := prometheus.NewConstMetric(d, kind, value, namespace); err == nil {
			to <- metric
		}
	}
	// What cannot be read is left out. The commands say why.
	rules, _ := controls.Load(m.service.config.Store.Home)
	costs, _ := controls.Costs(m.service.config.Store.Home)
	for _, u := range m.storeUsage() {
		paused := 0.0
		if rules.Paused(controls.Scope{Namespace: u.Namespace}) {
			paused = 1
		}
		send(m.paused, prometheus.GaugeValue, paused, u.Namespace)
		send(m.calls, prometheus.GaugeValue, float64(u.Calls), u.Namespace)
		send(m.stored, prometheus.GaugeValue, float64(u.Stored), u.Namespace)
	}
	for _, c := range costs {
		send(m.supervisors, prometheus.GaugeValue, float64(c.Supervisors), c.Namespace)
		send(m.cpu, prometheus.CounterValue, c.CPU.Seconds(), c.Namespace)
		send(m.memory, prometheus.GaugeValue, float64(c.Memory), c.Namespace)
	}
}

func (m *metrics) storeUsage() []operation.Usage {
	m.mu.Lock()
	if !m.due.IsZero() && time.Now().After(m.due) {
		m.due, m.surveyed = time.Time{}, make(chan struct{})
		go m.survey()
	}
	surveyed := m.surveyed
	m.mu.Unlock()
	select {
	case <-surveyed:
	case <-time.After(surveyWait):
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.usage
}

func (m *metrics) survey() {
	s, began := m.service, time.Now()
	ctx, cancel := s.bound(context.Background(), operation.ListUsage.Load)
	defer cancel()
	var usage []operation.Usage
	err := s.perform(ctx, operation.ListUsage, access.Admin(), nil, http.NoBody, func(f operation.Frame, _ *bufio.Reader) error {
		if f.Kind != operation.FrameValue {
			return nil
		}
		usage = append(usage, operation.Usage{})
		return f.Decode(&usage[len(usage)-1])
	})
	if err != nil && s.closing.Err() == nil {
		s.config.Log.Warn("cannot measure the store", "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage, m.due = usage, time.Now().Add(max(surveyLife, surveyShare*time.Since(began)))
	close(m.surveyed)
}

// serve answers /metrics with the series that a grant may see.
func (m *metrics) serve(x *exchange) error {
	if !x.grant.Has(access.List) && !x.grant.Has(access.Operate) {
		return operation.Errorf(operation.Forbidden, "this needs the role list or operate, which %s does not have", x.grant.Name)
	}
	x.logged, x.framed, x.sent = true, false, "text/plain"
	promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := m.service.config.Registry.Gather()
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool {
				namespace := namespaceOf(series)
				return !x.grant.Allows(namespace, access.List) && !x.grant.Allows(namespace, access.Operate)
			})
			return len(family.Metric) == 0
		}), err
	}), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(x.w, x.r)
	return nil
}

// namespaceOf returns "" for a series of the whole platform.
func namespaceOf(series *dto.Metric) (namespace string) {
	for _, label := range series.GetLabel() {
		switch value := label.GetValue(); label.GetName() {
		case "namespace":
			return value
		case "function_name":
			if dot := strings.LastIndexByte(value, '.'); dot >= 0 {
				namespace = value[dot+1:]
			}
		}
	}
	return namespace
}
