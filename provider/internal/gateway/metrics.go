package gateway

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// metrics have OpenFaaS's names where it has the same, so that its dashboards work.
type metrics struct {
	gateway *Gateway
	calls   *prometheus.CounterVec
	seconds *prometheus.HistogramVec

	replicas, available, inFlight, waiting, queued *prometheus.Desc
}

func newMetrics(g *Gateway) *metrics {
	labels := []string{"function_name", "code"}
	gauge := func(name, help string) *prometheus.Desc { return prometheus.NewDesc(name, help, labels[:1], nil) }
	return &metrics{
		gateway: g,
		calls:   prometheus.NewCounterVec(prometheus.CounterOpts{Name: "gateway_function_invocation_total", Help: "Calls, by status."}, labels),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "gateway_functions_seconds", Help: "The time of calls, with their wait in the queue.",
			Buckets: append([]float64{.001, .0025}, append(prometheus.DefBuckets, 30, 60)...),
		}, labels),
		replicas:  gauge("gateway_service_count", "Replicas that are wanted."),
		available: gauge("reprise_function_replicas_available", "Replicas that take calls."),
		inFlight:  gauge("reprise_function_calls_in_flight", "Calls that replicas have."),
		waiting:   gauge("reprise_function_calls_waiting", "Calls that wait for a replica."),
		queued:    gauge("reprise_function_async_calls", "Asynchronous calls that are not done with."),
	}
}

func (m *metrics) count(name openfaas.Name, status int, took time.Duration) {
	function, code := name.String(), strconv.Itoa(status)
	m.calls.WithLabelValues(function, code).Inc()
	m.seconds.WithLabelValues(function, code).Observe(took.Seconds())
}

// forget drops the series of a function that is removed.
func (m *metrics) forget(name openfaas.Name) {
	labels := prometheus.Labels{"function_name": name.String()}
	m.calls.DeletePartialMatch(labels)
	m.seconds.DeletePartialMatch(labels)
}

func (m *metrics) Describe(to chan<- *prometheus.Desc) {
	m.calls.Describe(to)
	m.seconds.Describe(to)
	for _, d := range []*prometheus.Desc{m.replicas, m.available, m.inFlight, m.waiting, m.queued} {
		to <- d
	}
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	m.calls.Collect(to)
	m.seconds.Collect(to)
	for _, f := range m.gateway.fleet.Functions("") {
		status := f.Status(false)
		inFlight, waiting := f.Calls()
		for d, value := range map[*prometheus.Desc]int{
			m.replicas: status.Replicas, m.available: status.AvailableReplicas,
			m.inFlight: inFlight, m.waiting: waiting, m.queued: m.gateway.queue.Length(f.Name),
		} {
			to <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), f.Name.String())
		}
	}
}
