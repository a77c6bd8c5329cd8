// Fwatchdog stands in for of-watchdog and the classic watchdog in tests. Where they have a quirk that a
// function or a provider could notice, so does it. It has no metrics, authentication or static mode.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const defaultTimeout = 30 * time.Second

var lockFile = filepath.Join(os.TempDir(), ".lock")

func main() {
	healthcheck := flag.Bool("run-healthcheck", false, "end with 0 if the lock file exists")
	flag.Parse()
	if *healthcheck {
		if !locked() {
			log.Fatal("unable to find lock file.")
		}
		return
	}

	mode := os.Getenv("mode")
	command := os.Getenv("fprocess")
	if mode != "" {
		command = cmp.Or(os.Getenv("function_process"), command)
	}
	if command == "" {
		log.Fatal("fprocess is not set")
	}
	argv := strings.Split(command, " ") // there is no quoting

	w := &watchdog{}
	w.limit, _ = strconv.ParseInt(os.Getenv("max_inflight"), 10, 64)
	switch mode {
	case "":
		w.function = classic(argv)
	case "streaming":
		w.function = streaming(argv)
	case "serializing":
		w.function = serializing(argv)
	case "http":
		w.function = proxying(argv)
	default:
		log.Fatalf("unknown watchdog mode: %s", mode)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", w.call)
	mux.HandleFunc("/_/health", w.health)
	if mode != "" {
		mux.HandleFunc("/_/ready", w.ready)
	}
	serve(mux)
}

// serve returns some time after SIGTERM.
func serve(h http.Handler) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	s := &http.Server{Handler: h, ReadTimeout: duration("read_timeout", defaultTimeout), WriteTimeout: duration("write_timeout", defaultTimeout)}
	port := cmp.Or(os.Getenv("port"), "8080")
	l, err := net.Listen("tcp", net.JoinHostPort(os.Getenv("listen_host"), port))
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("Listening on port: %s", port)
	if !enabled("suppress_lock", false) {
		log.Printf("Writing lock-file to: %s", lockFile)
		if err := os.WriteFile(lockFile, nil, 0o660); err != nil {
			log.Fatal(err)
		}
	}
	go func() { _ = s.Serve(l) }()

	<-term
	interval := duration("healthcheck_interval", s.WriteTimeout)
	log.Printf("SIGTERM: no new connections in %s", interval)
	_ = os.Remove(lockFile)
	time.Sleep(interval)
	ctx, cancel := context.WithTimeout(context.Background(), s.WriteTimeout)
	defer cancel()
	_ = s.Shutdown(ctx)
}

type watchdog struct {
	function http.HandlerFunc
	limit    int64
	inflight atomic.Int64
}

func (d *watchdog) call(w http.ResponseWriter, r *http.Request) {
	defer d.inflight.Add(-1)
	if n := d.inflight.Add(1); d.limit > 0 && n > d.limit {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("X-OpenFaaS-Internal", "faas-middleware")
		reply(w, http.StatusTooManyRequests, fmt.Sprintf("Concurrent request limit exceeded. Max concurrent requests: %d\n", d.limit))
		return
	}
	d.function(w, r)
}

// health does not wait for an http mode child to listen.
func (d *watchdog) health(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method != http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case !locked():
		w.WriteHeader(http.StatusServiceUnavailable)
	default:
		reply(w, http.StatusOK, "OK")
	}
}

func (d *watchdog) ready(w http.ResponseWriter, r *http.Request) {
	switch path := os.Getenv("ready_path"); {
	case r.Method != http.MethodGet:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case !locked():
		w.WriteHeader(http.StatusServiceUnavailable)
	case d.limit > 0 && d.inflight.Load() >= d.limit:
		w.WriteHeader(http.StatusTooManyRequests)
	case path != "":
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawQuery, r.RequestURI = path, "", path
		d.function(w, r)
	}
}

func locked() bool {
	_, err := os.Stat(lockFile)
	return err == nil
}

func reply(w http.ResponseWriter, status int, body string) {
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
}

func setDuration(w http.ResponseWriter, start time.Time) {
	w.Header().Set("X-Duration-Seconds", fmt.Sprintf("%f", time.Since(start).Seconds()))
}

func logCall(r *http.Request, status any, size int64, start time.Time) {
	log.Printf("%s %s - %v - ContentLength: %dB (%.4fs)", r.Method, r.RequestURI, status, size, time.Since(start).Seconds())
}

func duration(name string, otherwise time.Duration) time.Duration {
	if seconds, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if d, err := time.ParseDuration(os.Getenv(name)); err == nil {
		return d
	}
	return otherwise
}

func enabled(name string, otherwise bool) bool {
	if value := os.Getenv(name); value != "" {
		return value == "true" || value == "1"
	}
	return otherwise
}

// within returns a context that ends after the timeout, unless that is 0.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
