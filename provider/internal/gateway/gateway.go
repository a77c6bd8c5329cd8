// Package gateway serves the OpenFaaS API: a provider's routes, and the duties of the gateway before it.
package gateway

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/provider/internal/async"
	"github.com/reprise-faas/reprise/provider/internal/fleet"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// Config describes a Gateway. Every member is required.
type Config struct {
	Dir        string // its own folder, which it makes
	Runtime    sandbox.Runtime
	Authority  *access.Authority
	Registerer prometheus.Registerer
	// Rest answers the routes that are not OpenFaaS's, and checks credentials itself.
	Rest    http.Handler
	Version openfaas.VersionInfo
	Log     *slog.Logger
}

// A Gateway is the handler of /system/, /function/, /async-function/ and /healthz.
type Gateway struct {
	Config
	fleet   *fleet.Fleet
	queue   *async.Queue
	system  *http.ServeMux
	metrics *metrics
	opened  chan struct{} // closed once the others are set
	quiet   chan struct{} // closed by Quiesce
	// abandoned says that replicas are stopped with calls in flight.
	abandoned atomic.Bool
}

// New starts the functions that are kept in the folder, and does not wait for them.
func New(c Config) (_ *Gateway, err error) {
	g := &Gateway{Config: c, opened: make(chan struct{}), quiet: make(chan struct{})}
	g.system, g.metrics = g.systemRoutes(), newMetrics(g)
	// Replicas and callbacks can call functions, and no other route.
	calls := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if <-g.opened; !g.servePublic(w, r) {
			http.Error(w, "from here only /function/ and /async-function/ can be reached", http.StatusNotFound)
		}
	})
	if g.fleet, err = fleet.Open(fleet.Config{Dir: filepath.Join(c.Dir, "namespaces"), Runtime: c.Runtime, Calls: calls, Log: c.Log}); err == nil {
		g.queue, err = async.Open(async.Config{Dir: filepath.Join(c.Dir, "queue"), Invoke: g.invokeQueued, Gateway: calls, Log: c.Log})
	}
	if err == nil {
		err = c.Registerer.Register(g.metrics)
	}
	if err != nil {
		g.Close(context.Background())
		return nil, err
	}
	close(g.opened)
	return g, nil
}

// Quiesce ends what would never end by itself: streams of logs, and the work on queued calls.
func (g *Gateway) Quiesce() {
	g.queue.Stop()
	close(g.quiet)
}

// Close lets the calls in flight end, until ctx does, and then stops every replica.
func (g *Gateway) Close(ctx context.Context) {
	if g.queue != nil {
		g.queue.Stop()
		defer g.queue.Wait()
	}
	defer context.AfterFunc(ctx, func() { g.abandoned.Store(true) })()
	g.fleet.Close(ctx)
}

func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case g.servePublic(w, r):
	case strings.HasPrefix(r.URL.Path, "/system/"):
		g.serveSystem(w, r)
	default:
		g.Rest.ServeHTTP(w, r)
	}
}

// servePublic answers the routes that need no credentials. It uses no mux, which would clean a function's path.
func (g *Gateway) servePublic(w http.ResponseWriter, r *http.Request) (served bool) {
	path := r.URL.EscapedPath()
	if rest, ok := strings.CutPrefix(path, "/function/"); ok {
		fail(w, r, g.call(w, r, parseAddress(rest, r)))
	} else if rest, ok := strings.CutPrefix(path, "/async-function/"); ok {
		fail(w, r, g.enqueue(w, r, parseAddress(rest, r)))
	} else if path == "/healthz" {
		_, _ = io.WriteString(w, "OK")
	} else {
		return false
	}
	return true
}

// fail answers with an error, if there is one, in plain text as OpenFaaS does.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	if err == nil {
		return
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		err = overLimit(tooLarge.Limit)
	}
	status := openfaas.StatusOf(err)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		w.Header().Set("Connection", "close") // or the server would first read more of the body
	}
	http.Error(w, err.Error(), status)
}

func overLimit(limit int64) error {
	return openfaas.Errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %d MiB (%d bytes)", limit>>20, limit)
}

// limitBody refuses a body at once if it is known to be too long, and otherwise when it gets there.
func limitBody(w http.ResponseWriter, r *http.Request, limit int64) error {
	if r.ContentLength > limit {
		return overLimit(limit)
	} else if r.ContentLength < 0 {
		r.Body = http.MaxBytesReader(w, r.Body, limit)
	}
	return nil
}

func allowOnly(w http.ResponseWriter, methods ...string) error {
	w.Header().Set("Allow", strings.Join(methods, ", "))
	return openfaas.Errorf(http.StatusMethodNotAllowed, "this route takes %s", strings.Join(methods, ", "))
}
