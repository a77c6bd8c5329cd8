//go:build linux && amd64

package e2estore

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A call is what a caller knows of an invocation.
type call struct {
	id, target  string
	sent, ended time.Time
	status      int
	body        string
	err         error
}

// A caller calls one server. Any goroutine may use it.
type caller struct {
	address string
	client  *http.Client
	prefix  string
	count   atomic.Int64
}

func newCaller(t testing.TB, address string) *caller {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: 2 * patience}
	t.Cleanup(client.CloseIdleConnections)
	return &caller{address: address, client: client, prefix: "call-" + rand.Text()[:6]}
}

func (c *caller) nextID() string { return fmt.Sprint(c.prefix, "-", c.count.Add(1)) }

func (c *caller) request(target string, body io.Reader) *http.Request {
	r, err := http.NewRequest(http.MethodPost, "http://"+c.address+target, body)
	if err != nil {
		panic(err)
	}
	r.Header.Set("X-Call-Id", c.nextID())
	return r
}

func (c *caller) send(r *http.Request) call {
	result := call{id: r.Header.Get("X-Call-Id"), target: r.URL.RequestURI(), sent: time.Now()}
	result.finish(c.client.Do(r))
	return result
}

func (c *call) finish(response *http.Response, err error) {
	if c.err = err; err == nil {
		defer response.Body.Close()
		var body []byte
		body, c.err = io.ReadAll(response.Body)
		c.status, c.body = response.StatusCode, string(body)
	}
	c.ended = time.Now()
}

func (c *caller) post(target, body string) call {
	return c.send(c.request(target, strings.NewReader(body)))
}

// echo makes a call that every server here answers with 200.
func (c *caller) echo() call {
	text := rand.Text()
	result := c.post("/", `"`+text+`"`)
	if result.err == nil && (result.status != http.StatusOK || !strings.Contains(result.body, text)) {
		result.err = fmt.Errorf("%s was answered with %d: %q", text, result.status, result.body)
	}
	return result
}

// begin makes a call in the background. It returns the call's id, and a function that waits for it.
func (c *caller) begin(r *http.Request) (id string, wait func() call) {
	done := make(chan call, 1)
	go func() { done <- c.send(r) }()
	return r.Header.Get("X-Call-Id"), func() call { return <-done }
}

// A load is a few connections that keep calling.
type load struct {
	t       testing.TB
	stopped atomic.Bool
	senders sync.WaitGroup

	mu    sync.Mutex
	calls []call
}

// startLoad has each connection pause for a while after each of its calls.
func startLoad(t testing.TB, connections int, pause time.Duration, send func() call) *load {
	l := &load{t: t}
	t.Cleanup(l.halt)
	for range connections {
		l.senders.Go(func() {
			for !l.stopped.Load() {
				c := send()
				l.mu.Lock()
				l.calls = append(l.calls, c)
				l.mu.Unlock()
				if c.err != nil {
					l.stopped.Store(true)
				}
				time.Sleep(pause)
			}
		})
	}
	return l
}

func (l *load) halt() {
	l.stopped.Store(true)
	l.senders.Wait()
}

// sofar returns the calls that have ended, and requires that each was answered.
func (l *load) sofar() []call {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.calls {
		if c.err != nil {
			l.t.Fatalf("the function did not answer %s: %v", c.id, c.err)
		}
	}
	return slices.Clone(l.calls)
}

// await waits for so many more calls.
func (l *load) await(calls int) {
	l.t.Helper()
	goal := len(l.sofar()) + calls
	for had := len(l.sofar()); had < goal; had = len(l.sofar()) { // a busy machine may take any time for them all
		await(l.t, "more answers", func() bool { return len(l.sofar()) >= min(had+100, goal) })
	}
}

// stop returns all the calls, in the order in which they were sent.
func (l *load) stop() []call {
	l.t.Helper()
	l.halt()
	return inOrder(l.sofar())
}

func inOrder(calls []call) []call {
	return slices.SortedFunc(slices.Values(calls), func(a, b call) int { return a.sent.Compare(b.sent) })
}

// noise returns text that hardly compresses.
func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)[:size]
}
