//go:build linux

package dispatch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxHeld bounds a body that has to be held whole.
const maxHeld = 256 << 20

var errTooLong = fmt.Errorf("the body is over the limit of %d MiB; with mode=streaming there is none", maxHeld>>20)

// A commandHandler runs a command for each call, as a forking watchdog does.
type commandHandler struct {
	*dispatcher
	classic   bool // and not of-watchdog
	streaming bool // output is passed on as it comes
}

func (d *dispatcher) newCommandHandler(watchdog string) *commandHandler {
	mode := os.Getenv("mode")
	classic := mode == "" && !isOfWatchdog(watchdog)
	return &commandHandler{d, classic, !classic && mode != "serializing"}
}

// isOfWatchdog tells the two watchdogs apart, which have one name, by the variables that they read.
func isOfWatchdog(program string) bool {
	path, _ := exec.LookPath(program)
	text, _ := os.ReadFile(path)
	return bytes.Contains(text, []byte("upstream_url")) && !bytes.Contains(text, []byte("combine_output"))
}

func (h *commandHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	start := time.Now()
	if h.classic {
		log.Print("Forking fprocess.") // the classic watchdog's lines, which tools look for
	}
	input, err := h.input(w, r)
	if err != nil {
		refuse(w, http.StatusRequestEntityTooLarge, err)
		return
	}
	out := &reply{w: w, streaming: h.streaming, contentType: h.contentType(r)}
	ctx, cancel := h.limit(r)
	defer cancel()
	status, err := h.run(ctx, environment(r), input, out)
	switch {
	case err != nil && out.begun:
		log.Print(err)
		panic(http.ErrAbortHandler) // so that the caller does not take the part for the whole
	case err != nil:
		refuse(w, status, err)
	default:
		setDuration(w.Header(), start)
		if out.finish(status); h.classic && enabled("write_debug", false) {
			_, _ = os.Stdout.Write(out.held)
		}
		log.Printf("Wrote %d Bytes - Duration: %fs", out.size, time.Since(start).Seconds())
	}
}

func (h *commandHandler) contentType(r *http.Request) string {
	if h.classic {
		return cmp.Or(os.Getenv("content_type"), r.Header.Get("Content-Type"))
	}
	return cmp.Or(os.Getenv("content_type"), "application/octet-stream")
}

func (h *commandHandler) input(w http.ResponseWriter, r *http.Request) (io.Reader, error) {
	if h.streaming {
		return r.Body, http.NewResponseController(w).EnableFullDuplex()
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxHeld+1))
	if len(body) > maxHeld {
		return nil, errTooLong
	}
	if err == nil && h.classic && enabled("marshal_request", false) {
		body, err = json.Marshal(map[string]any{"header": r.Header, "body": map[string][]byte{"raw": body}})
	}
	return bytes.NewReader(body), err
}

// environment gives the request as Http_* variables. Those of its first line win over any header's.
func environment(r *http.Request) []string {
	own := map[string]string{"Method": r.Method, "Path": r.URL.Path, "Query": r.URL.RawQuery, "Host": r.Host}
	own["ContentLength"] = strconv.FormatInt(r.ContentLength, 10)
	own["Content_Length"], own["Transfer_Encoding"] = own["ContentLength"], strings.Join(r.TransferEncoding, ",")
	for name, values := range r.Header {
		// An underscore would let a caller pass one header off as another.
		if variable := strings.ReplaceAll(name, "-", "_"); !strings.Contains(name, "_") {
			if _, taken := own[variable]; !taken {
				own[variable] = values[0]
			}
		}
	}
	var variables []string
	for name, value := range own {
		if value != "" {
			variables = append(variables, "Http_"+name+"="+strings.ReplaceAll(value, "\x00", "%00"))
		}
	}
	slices.Sort(variables)
	return append(os.Environ(), variables...)
}

// run returns the call's status. With an error, the command has not run to its end.
func (h *commandHandler) run(ctx context.Context, environ []string, input io.Reader, out io.Writer) (status int, err error) {
	c, stdin, stdout, err := h.launch(environ)
	if err != nil {
		return http.StatusInternalServerError, err
	}
	go func() {
		_, _ = io.Copy(stdin, input) // a command need not read it all
		_ = stdin.Close()
	}()
	defer context.AfterFunc(ctx, func() { _ = stdout.SetReadDeadline(time.Now()) })()
	if _, err = io.Copy(out, stdout); err == nil {
		select {
		case <-c.ended:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	// The pipes stay open meanwhile, or the command would die of that.
	c.doom(afterthought, func() { _, _ = stdin.Close(), stdout.Close() })
	switch {
	case err != nil && ctx.Err() != nil && h.classic:
		return http.StatusRequestTimeout, context.Cause(ctx)
	case err != nil && ctx.Err() != nil:
		return http.StatusGatewayTimeout, context.Cause(ctx)
	case err != nil:
		return http.StatusInternalServerError, err
	case c.status != 0:
		log.Print("the handler ", c.fate())
		return http.StatusInternalServerError, nil
	}
	return http.StatusOK, nil
}

func (h *commandHandler) launch(environ []string) (c *child, stdin, stdout *os.File, err error) {
	theirIn, stdin, inErr := os.Pipe()
	stdout, theirOut, outErr := os.Pipe()
	defer func() { _, _ = theirIn.Close(), theirOut.Close() }()
	stderr := os.Stderr
	if h.classic && enabled("combine_output", true) {
		stderr = theirOut
	}
	if err = errors.Join(inErr, outErr); err == nil {
		c, err = h.start(h.handlerCommand(), environ, theirIn, theirOut, stderr)
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
	}
	return c, stdin, stdout, err
}

// A reply takes a command's output. The body is exactly that, also after a failure, as a replay gives it.
type reply struct {
	w           http.ResponseWriter
	streaming   bool
	contentType string

	begun bool
	held  []byte
	size  int
}

func (r *reply) Write(p []byte) (int, error) {
	if r.size += len(p); r.streaming {
		r.begin(http.StatusOK)
		n, err := r.w.Write(p)
		return n, cmp.Or(err, http.NewResponseController(r.w).Flush())
	} else if r.size > maxHeld {
		return 0, errTooLong
	}
	r.held = append(r.held, p...)
	return len(p), nil
}

func (r *reply) begin(status int) {
	if r.begun {
		return
	}
	if r.begun = true; r.contentType != "" {
		r.w.Header().Set("Content-Type", r.contentType)
	}
	r.w.WriteHeader(status)
}

func (r *reply) finish(status int) {
	if !r.streaming {
		r.w.Header().Set("Content-Length", strconv.Itoa(len(r.held)))
	}
	r.begin(status)
	_, _ = r.w.Write(r.held)
}
