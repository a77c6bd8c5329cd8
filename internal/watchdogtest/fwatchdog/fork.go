package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"
)

// classic answers once the process has ended and its output is closed.
func classic(argv []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
		default:
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		start := time.Now()
		log.Print("Forking fprocess.")
		input, err := io.ReadAll(r.Body)
		if err != nil {
			reply(w, http.StatusBadRequest, err.Error()+"\n")
			return
		}
		if enabled("marshal_request", false) {
			header, _ := json.Marshal(r.Header)
			raw, _ := json.Marshal(input)
			input = fmt.Appendf(nil, `{"header":%s,"body":{"raw":%s}}`, header, raw)
		}

		ctx, cancel := within(context.Background(), duration("exec_timeout", 0))
		defer cancel()
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		if enabled("cgi_headers", true) {
			cmd.Env = append(environment(r), "Http_Host="+r.Host,
				fmt.Sprint("Http_ContentLength=", r.ContentLength), fmt.Sprint("Http_Content_Length=", r.ContentLength))
		}
		var stdout, stderr bytes.Buffer
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
		if enabled("combine_output", true) {
			cmd.Stderr = &stdout
		}
		err = cmd.Run()
		if stderr.Len() > 0 {
			log.Printf("stderr: %s", &stderr)
		}

		switch {
		case ctx.Err() != nil:
			log.Printf("Killing process: %s", strings.Join(argv, " "))
			reply(w, http.StatusRequestTimeout, "Killed process.\n")
			return
		case err != nil:
			reply(w, http.StatusInternalServerError, fmt.Sprintf("%v\n%s", err, &stdout))
			return
		}
		if kind := cmp.Or(os.Getenv("content_type"), r.Header.Get("Content-Type")); kind != "" {
			w.Header().Set("Content-Type", kind)
		}
		setDuration(w, start)
		reply(w, http.StatusOK, stdout.String())
		if enabled("write_debug", false) {
			fmt.Print(&stdout)
			log.Printf("Duration: %fs", time.Since(start).Seconds())
		} else {
			log.Printf("Wrote %d Bytes - Duration: %fs", stdout.Len(), time.Since(start).Seconds())
		}
	}
}

// streaming answers 200 whatever happens. It never flushes, so output moves in the server's portions.
func streaming(argv []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		setContentType(w)
		out, status := &counter{Writer: w}, http.StatusOK
		if err := run(argv, r, r.Body, out); err != nil {
			log.Print(err)
			status = http.StatusInternalServerError
		}
		logCall(r, status, out.size, start)
	}
}

func serializing(argv []string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		start := time.Now()
		setContentType(w)
		var out bytes.Buffer
		input, err := io.ReadAll(r.Body)
		if err == nil {
			err = run(argv, r, bytes.NewReader(input), &out)
		}
		setDuration(w, start)
		if err != nil {
			log.Print(err)
			reply(w, http.StatusInternalServerError, err.Error())
			return
		}
		reply(w, http.StatusOK, out.String())
		logCall(r, http.StatusOK, int64(out.Len()), start)
	}
}

func setContentType(w http.ResponseWriter) {
	w.Header().Set("Content-Type", cmp.Or(os.Getenv("content_type"), "application/octet-stream"))
}

// run is how of-watchdog runs a process for a call. A timeout kills that process, and none that it started.
func run(argv []string, r *http.Request, stdin io.Reader, stdout io.Writer) error {
	ctx, cancel := within(context.Background(), duration("exec_timeout", defaultTimeout))
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	stderr, err := relay("stderr", os.Stderr)
	if err != nil {
		return err
	}
	defer func() { _ = stderr.Close() }()
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = environment(r), stdin, stdout, stderr
	return cmd.Run()
}

func environment(r *http.Request) []string {
	env := os.Environ()
	for name, values := range r.Header {
		env = append(env, "Http_"+strings.ReplaceAll(name, "-", "_")+"="+values[0])
	}
	env = append(env, "Http_Method="+r.Method, "Http_Path="+r.URL.Path)
	if r.URL.RawQuery != "" {
		env = append(env, "Http_Query="+r.URL.RawQuery)
	}
	if len(r.TransferEncoding) > 0 {
		env = append(env, "Http_Transfer_Encoding="+r.TransferEncoding[0])
	}
	return env
}

// relay returns a pipe whose lines are logged, until every copy of it is closed.
func relay(name string, to io.Writer) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	logger := log.New(to, "", 0)
	if enabled("prefix_logs", true) {
		logger = log.New(to, name+": ", log.LstdFlags|log.Lmsgprefix)
	}
	go func() {
		defer func() { _ = r.Close() }()
		for lines := bufio.NewReader(r); ; {
			line, err := lines.ReadString('\n')
			if line != "" {
				logger.Print(line)
			}
			if err != nil {
				return
			}
		}
	}()
	return w, nil
}

type counter struct {
	io.Writer
	size int64
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	c.size += int64(n)
	return n, err
}
