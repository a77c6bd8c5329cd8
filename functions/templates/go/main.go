// This program runs a package's Handle(w, r), as OpenFaaS's golang-middleware template does. `reprise build`
// compiles it in the function's module, with the function's package in place of the one imported here.
//
// It serves HTTP/1.1. With Http_Method in its environment, as under a watchdog that forks, it answers one
// call from stdin instead.
package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	function "github.com/reprise-faas/reprise/functions/templates/go/function"
)

// drainTime is for the calls in flight at SIGTERM.
const drainTime = 2 * time.Second

func main() {
	log.SetFlags(0)
	if _, isCommand := os.LookupEnv("Http_Method"); isCommand {
		os.Exit(answerOnce())
	}
	serve()
}

// call turns a panic into status 500. Once the response has begun, it can only be broken off.
func call(w http.ResponseWriter, r *http.Request) {
	watched := &response{ResponseWriter: w}
	defer func() {
		problem := recover()
		if problem == nil {
			return
		}
		if problem != http.ErrAbortHandler {
			log.Printf("panic: %v\n\n%s", problem, debug.Stack())
		}
		if watched.begun || problem == http.ErrAbortHandler {
			panic(http.ErrAbortHandler)
		}
		http.Error(w, "Internal Server Error", http.StatusInternalServerError)
	}()
	function.Handle(watched, r)
}

// A response knows whether it has begun.
type response struct {
	http.ResponseWriter
	begun bool
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *response) WriteHeader(status int) {
	r.ResponseWriter.WriteHeader(status)
	r.begun = r.begun || status >= http.StatusOK
}

func (r *response) Write(p []byte) (int, error) {
	r.begun = true
	return r.ResponseWriter.Write(p)
}

func (r *response) Flush() {
	r.begun = true
	_ = http.NewResponseController(r.ResponseWriter).Flush() // a command's output has no buffer
}

func (r *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.begun = true
	return http.NewResponseController(r.ResponseWriter).Hijack()
}

func address() string {
	host, port := "0.0.0.0", os.Getenv("port")
	upstream, err := url.Parse(cmp.Or(os.Getenv("http_upstream_url"), os.Getenv("upstream_url")))
	if os.Getenv("mode") == "http" && err == nil && upstream.Host != "" { // $port is of-watchdog's own
		host, port = "127.0.0.1", cmp.Or(upstream.Port(), "80")
	}
	return net.JoinHostPort(cmp.Or(os.Getenv("BIND_ADDRESS"), host), cmp.Or(os.Getenv("PORT"), port, "8080"))
}

func serve() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)

	var config net.ListenConfig
	config.SetMultipathTCP(false) // CRIU cannot save such a socket
	listener, err := config.Listen(context.Background(), "tcp", address())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())

	server := http.Server{Handler: http.HandlerFunc(call)}
	go func() {
		if err := server.Serve(listener); err != http.ErrServerClosed {
			log.Fatal(err)
		}
	}()
	<-stop
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	_ = server.Shutdown(ctx) // calls that are still running end with the process
}

// An output is a command's response: only the body reaches the caller.
type output struct {
	body   *os.File
	header http.Header
	status int
}

func (o *output) Header() http.Header    { return o.header }
func (o *output) WriteHeader(status int) { o.status = status }

func (o *output) Write(p []byte) (int, error) { return o.body.Write(p) }

func answerOnce() (exitStatus int) {
	w := &output{body: os.Stdout, header: http.Header{}}
	os.Stdout = os.Stderr // what the handler prints is not the body
	call(w, requestFromEnvironment())
	if w.status >= http.StatusInternalServerError {
		return 1
	}
	return 0
}

func requestFromEnvironment() *http.Request {
	target := &url.URL{Path: cmp.Or(os.Getenv("Http_Path"), "/"), RawQuery: os.Getenv("Http_Query")}
	r := &http.Request{
		Method: os.Getenv("Http_Method"), URL: target, RequestURI: target.RequestURI(), Host: os.Getenv("Http_Host"),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Body: os.Stdin, ContentLength: -1,
	}
	if length, err := strconv.ParseInt(os.Getenv("Http_ContentLength"), 10, 64); err == nil {
		r.ContentLength = length
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		switch header, ok := strings.CutPrefix(name, "Http_"); {
		case !ok, header == "Method", header == "Path", header == "Query", header == "Host", header == "ContentLength":
		default:
			r.Header.Add(strings.ReplaceAll(header, "_", "-"), value)
		}
	}
	return r
}
