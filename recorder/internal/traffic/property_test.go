package traffic

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/recording"
)

func cut(t *rapid.T, data string, longest int) (pieces []string) {
	for data != "" {
		n := min(len(data), rapid.IntRange(1, longest).Draw(t, "piece"))
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return pieces
}

// decoy is what bodies are made of.
const decoy = "GET /x HTTP/1.1\r\n\r\nHTTP/1.1 500 X\r\n\r\n0\r\n\r\n"

func body(size int) string { return strings.Repeat(decoy, size/len(decoy)+1)[:size] }

// serve answers as the query says.
func serve(w http.ResponseWriter, r *http.Request) {
	number := func(name string) int {
		n, _ := strconv.Atoi(r.URL.Query().Get(name))
		return n
	}
	_, _ = io.Copy(io.Discard, r.Body)
	if number("hints") == 1 {
		w.WriteHeader(http.StatusEarlyHints)
	}
	w.WriteHeader(number("status"))
	for range number("writes") {
		_, _ = io.WriteString(w, body(number("size")))
		if number("flush") == 1 {
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Sum", "1")
		}
	}
}

// A sample is a call to a real server.
type sample struct {
	method, target             string
	status                     int
	request, interim, response string
}

func drawRequest(t *rapid.T, id string, last bool) (*http.Request, string) {
	target := fmt.Sprintf("/%s?status=%d&writes=%d&size=%d&flush=%d&hints=%d", id,
		rapid.SampledFrom([]int{200, 204, 304, 404, 500}).Draw(t, "status"), rapid.IntRange(0, 3).Draw(t, "writes"),
		rapid.IntRange(0, 3000).Draw(t, "size"), rapid.IntRange(0, 1).Draw(t, "flush"), rapid.IntRange(0, 1).Draw(t, "hints"))
	r, _ := http.NewRequest(rapid.SampledFrom([]string{"GET", "HEAD", "POST", "M-SEARCH"}).Draw(t, "method"), "http://h"+target, nil)
	r.Header.Set("X-Call-Id", id)
	r.Header.Set("Cookie", large[:rapid.IntRange(0, 3000).Draw(t, "cookie")])
	if r.Method == http.MethodPost {
		r.ContentLength = rapid.Int64Range(1, 3000).Draw(t, "length")
		r.Body = io.NopCloser(strings.NewReader(body(int(r.ContentLength))))
		if rapid.Bool().Draw(t, "chunked") {
			r.ContentLength, r.Trailer = -1, http.Header{"Sum": {"1"}}
		}
		if rapid.Bool().Draw(t, "expects") {
			r.Header.Set("Expect", "100-continue")
		}
	}
	var raw strings.Builder
	if err := r.Write(&raw); err != nil {
		t.Fatal(err)
	}
	if last && r.Method == http.MethodGet {
		return r, strings.Replace(raw.String(), "HTTP/1.1", "HTTP/1.0", 1)
	}
	return r, raw.String()
}

// converse makes some calls on one connection, and lets net/http say where each response lies.
func converse(t *rapid.T, address, name string) (samples []sample) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	var heard bytes.Buffer
	in := bufio.NewReader(io.TeeReader(conn, &heard))
	for left := rapid.IntRange(1, 4).Draw(t, "calls"); left > 0; left-- {
		request, raw := drawRequest(t, fmt.Sprint(name, "-", left), left == 1)
		s := sample{method: request.Method, target: request.URL.RequestURI(), request: raw}
		if _, err := io.WriteString(conn, raw); err != nil {
			t.Fatal(err)
		}
		for s.status < http.StatusOK {
			response, err := http.ReadResponse(in, request)
			if err == nil {
				_, err = io.Copy(io.Discard, response.Body)
			}
			if err != nil {
				t.Fatal(err)
			}
			s.interim += s.response
			s.status, s.response = response.StatusCode, string(heard.Next(heard.Len()-in.Buffered()))
		}
		samples = append(samples, s)
	}
	return samples
}

// script returns the steps of a connection: its traffic in pieces, with requests up to all ahead.
func script(t *rapid.T, g *guest, fd int32, samples []sample) (steps []func()) {
	if rapid.Bool().Draw(t, "seen to be accepted") {
		steps = append(steps, func() { g.Accepted(g.next(), fd) })
	}
	vectors := func(data string, longest int, transfer func(...string)) {
		for pieces := cut(t, data, longest); len(pieces) > 0; {
			vector := pieces[:min(len(pieces), rapid.IntRange(1, 3).Draw(t, "buffers"))]
			steps, pieces = append(steps, func() { transfer(vector...) }), pieces[len(vector):]
		}
	}
	for len(samples) > 0 {
		n := rapid.IntRange(1, len(samples)).Draw(t, "pipelined")
		var in, out string
		for _, s := range samples[:n] {
			in, out = in+s.request, out+s.interim+s.response
		}
		vectors(in, 8000, func(v ...string) { g.read(fd, v...) })
		vectors(out, 1024, func(v ...string) { g.write(fd, v...) })
		samples = samples[n:]
	}
	return append(steps, func() { g.Closed(g.next(), fd) })
}

func TestRealTrafficCutAnywhere(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(serve)}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })
	defer serving.Wait()
	defer server.Close()

	rapid.Check(t, func(t *rapid.T) {
		g, want := newGuest(t), map[string]sample{}
		var scripts [][]func()
		for fd := range int32(rapid.IntRange(1, 3).Draw(t, "connections")) {
			samples := converse(t, listener.Addr().String(), fmt.Sprint("c", fd))
			for _, s := range samples {
				want[s.target] = s
			}
			scripts = append(scripts, script(t, g, fd, samples))
		}
		for len(scripts) > 0 {
			i := rapid.IntRange(0, len(scripts)-1).Draw(t, "turn")
			scripts[i][0]()
			if scripts[i] = scripts[i][1:]; len(scripts[i]) == 0 {
				scripts = append(scripts[:i], scripts[i+1:]...)
			}
		}
		calls := g.calls()
		if len(calls) != len(want) {
			t.Fatalf("found %d calls, want %d", len(calls), len(want))
		}
		for _, c := range calls {
			s := want[c.Target]
			if c.Method != s.method || c.Status != s.status || !strings.HasPrefix(c.Target, "/"+c.CallID+"?") ||
				(c.Outcome == recording.OutcomeOK) != (s.status < 500) {
				t.Fatalf("%+v, want %s with %d", c, s.method, s.status)
			}
			if request, response := g.spanned(c.Request, false), g.spanned(c.Response, true); request != s.request || response != s.response {
				t.Fatalf("got  %q\n     %q\nwant %q\n     %q", request, response, s.request, s.response)
			}
		}
	})
}
