package main

import (
	"bytes"
	"cmp"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// proxying starts the one lasting child of http mode, and passes calls to it.
func proxying(argv []string) http.HandlerFunc {
	upstream, err := url.Parse(cmp.Or(os.Getenv("http_upstream_url"), os.Getenv("upstream_url")))
	if err != nil || upstream.Host == "" {
		log.Fatal(`mode=http needs a URL in http_upstream_url`)
	}
	log.Printf("Forking: %s, arguments: %s", argv[0], argv[1:])
	if err := startChild(argv); err != nil {
		log.Fatalf("Forked function has terminated: %v", err)
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 100, IdleConnTimeout: 500 * time.Millisecond}
	streamer := &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", upstream.Host
			r.SetXForwarded()
		},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		accept := strings.ToLower(r.Header.Get("Accept"))
		if strings.Contains(accept, "text/event-stream") || strings.Contains(accept, "application/x-ndjson") || r.Header.Get("Upgrade") == "websocket" {
			streamer.ServeHTTP(w, r)
			return
		}
		forward(w, r, transport, upstream.String())
	}
}

// startChild passes SIGTERM on at once, and ends the watchdog if the child fails, even by that signal.
func startChild(argv []string) (err error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	if _, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if cmd.Stdout, err = relay("stdout", os.Stdout); err != nil {
		return err
	}
	if cmd.Stderr, err = relay("stderr", os.Stderr); err != nil {
		return err
	}
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Process.Signal(<-term) }()
	go func() {
		if err := cmd.Wait(); err != nil {
			log.Fatalf("Forked function has terminated: %v", err)
		}
	}()
	return nil
}

// forward sends a body in chunks, even if its length is known. A timeout leaves the child working.
func forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, upstream string) {
	start := time.Now()
	timeout := duration("exec_timeout", defaultTimeout)
	if asked, err := time.ParseDuration(r.Header.Get("X-Timeout")); err == nil {
		timeout = min(timeout, asked)
	}
	ctx, cancel := within(r.Context(), timeout)
	defer cancel()

	body := r.Body
	if enabled("buffer_http", false) || enabled("http_buffer_req_body", false) {
		whole, _ := io.ReadAll(body)
		body = io.NopCloser(bytes.NewReader(whole))
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, upstream+r.RequestURI, body)
	if err != nil {
		reply(w, http.StatusInternalServerError, err.Error())
		return
	}
	request.Header, request.Host = r.Header.Clone(), r.Host

	response, err := transport.RoundTrip(request)
	if err != nil {
		log.Printf("Upstream HTTP request error: %v", err)
		setDuration(w, start)
		w.Header().Set("X-OpenFaaS-Internal", "of-watchdog")
		if ctx.Err() != nil {
			w.WriteHeader(http.StatusGatewayTimeout)
		} else {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return
	}
	defer func() { _ = response.Body.Close() }()
	maps.Copy(w.Header(), response.Header)
	setDuration(w, start)
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		log.Printf("Error copying response body: %v", err)
	}
	logCall(r, response.Status, response.ContentLength, start)
}
