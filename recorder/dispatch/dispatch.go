//go:build linux

package dispatch

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
)

const (
	// afterthought is how long an abandoned call's process lives on, so that the supervisor can log where
	// it is stuck.
	afterthought = time.Second
	drainTime    = 30 * time.Second
)

// A dispatcher is what both ways of serving share.
type dispatcher struct {
	layout    faas.Layout
	launcher  []string
	timeout   time.Duration // or 0
	children  *reaper
	snapshots bool // servers are restored from one
}

// Run is the dispatcher's main function. Its arguments are [-port N] [-timeout D] [-launcher PATH]
// [-snapshots] -- COMMAND..., where COMMAND is the watchdog or the server that it stands in for.
func Run(args []string) error {
	flags := flag.NewFlagSet("dispatch", flag.ContinueOnError)
	port := flags.Int("port", 0, "where to listen, if not on the image's own port")
	timeout := flags.Duration("timeout", 0, "when to give a call up, if not at exec_timeout")
	launcher := flags.String("launcher", "", "the program that records a command")
	snapshots := flags.Bool("snapshots", false, "whether to ask the container's keeper for servers")
	if err := flags.Parse(args); err != nil {
		return err
	}
	layout := faas.Describe(flags.Args(), os.Environ())
	if err := layout.Allows(faas.Function); err != nil {
		return err
	} else if layout.Kind == faas.BareServer && flags.NArg() == 0 {
		return errors.New("the record dispatcher has nothing to start: give the image a command, or set fprocess")
	}
	// Its memory has many callers' data, and handlers run as the same user.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	log.SetFlags(log.LstdFlags)

	d := &dispatcher{layout, strings.Fields(*launcher), cmp.Or(*timeout, layout.Timeout), newReaper(), *snapshots}
	defer d.children.killAll()
	*port = cmp.Or(*port, layout.Port)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT)
	defer stop()
	if layout.Kind == faas.ForkingWatchdog {
		return d.serve(ctx, *port, d.newCommandHandler(flags.Arg(0)))
	}
	server, err := d.newServerHandler(ctx, flags.Args(), *port)
	if err != nil || ctx.Err() != nil {
		return err
	}
	return d.serve(ctx, *port, server)
}

// handlerCommand splits as the watchdogs do: there is no quoting.
func (d *dispatcher) handlerCommand() []string {
	return strings.Split(os.Getenv(d.layout.HandlerVariable), " ")
}

func (d *dispatcher) serve(ctx context.Context, port int, handler http.Handler) error {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return err
	}
	if d.layout.Kind != faas.BareServer {
		handler = asWatchdog(handler)
		if lock := filepath.Join(os.TempDir(), ".lock"); !enabled("suppress_lock", false) {
			_ = os.WriteFile(lock, nil, 0o660) // only for an image's own health check
			defer os.Remove(lock)
		}
	}
	server := http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	draining, cancel := context.WithTimeout(context.Background(), cmp.Or(d.timeout, drainTime)+afterthought)
	defer cancel()
	_ = server.Shutdown(draining) // the calls that remain are killed
	d.children.awaitDoomed()
	return nil
}

// asWatchdog adds a watchdog's own routes, and its limit on calls in flight.
func asWatchdog(next http.Handler) http.Handler {
	limit, _ := strconv.ParseInt(os.Getenv("max_inflight"), 10, 64)
	var inFlight atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/_/health" || r.URL.Path == "/_/ready" {
			_, _ = io.WriteString(w, "OK")
			return
		}
		defer inFlight.Add(-1)
		if n := inFlight.Add(1); limit > 0 && n > limit {
			refuse(w, http.StatusTooManyRequests, fmt.Errorf("the function is at its max_inflight of %d calls", limit))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// refuse answers with a failure that is the dispatcher's own word, and not the handler's.
func refuse(w http.ResponseWriter, status int, err error) {
	log.Print(err)
	w.Header().Set("X-OpenFaaS-Internal", "reprise-dispatcher")
	http.Error(w, err.Error(), status)
}

// limit returns a context that ends when a call's time is up, or its caller has gone.
func (d *dispatcher) limit(r *http.Request) (context.Context, context.CancelFunc) {
	timeout := d.timeout
	if asked, err := time.ParseDuration(r.Header.Get("X-Timeout")); err == nil && asked > 0 && d.layout.Kind != faas.BareServer {
		timeout = min(cmp.Or(timeout, asked), asked)
	}
	if timeout == 0 {
		return context.WithCancel(r.Context())
	}
	return context.WithTimeoutCause(r.Context(), timeout, fmt.Errorf("the call has timed out after %v", timeout))
}

func setDuration(h http.Header, start time.Time) {
	h.Set("X-Duration-Seconds", fmt.Sprintf("%f", time.Since(start).Seconds()))
}

func enabled(variable string, otherwise bool) bool {
	if value := os.Getenv(variable); value != "" {
		return value == "true" || value == "1"
	}
	return otherwise
}
