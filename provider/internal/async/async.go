// Package async keeps queued calls on the disk, makes them, and posts their results.
//
// A call is one file from before it is accepted until its callback is done. The file first holds the
// request, and is then replaced by the result. So after a restart each goes on from where it was, and
// only a call that was in flight at a crash is made twice.
package async

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/provider/internal/durable"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

const (
	// MaxBody bounds a request's body, and that of a result.
	MaxBody = 64 << 20

	// These are for each function.
	maxCalls   = 10_000
	maxBytes   = 1 << 30
	maxWorkers = 16

	maxCallbacks = 32 // at once
)

// A Call is one that has been accepted.
type Call struct {
	durable.Versioned
	Function  string      `json:"function"`
	Namespace string      `json:"namespace"`
	Target    string      `json:"target"` // the path after the function's name, and the query
	Host      string      `json:"host"`
	Header    http.Header `json:"header"`
	Parent    uuid.UUID   `json:"parent,omitzero"`
	Callback  string      `json:"callback,omitempty"`
	// Local says that the caller was on this machine, and so may have a callback to it.
	Local bool `json:"local,omitempty"`

	// Result is set once the call has been made, and the file's body is then the response's.
	Result *Result `json:"result,omitempty"`
}

// Name returns that of the call's function.
func (c *Call) Name() openfaas.Name {
	return openfaas.Name{Function: c.Function, Namespace: c.Namespace}
}

// A Result is the head of a response.
type Result struct {
	Status   int           `json:"status"`
	Header   http.Header   `json:"header"`
	Duration time.Duration `json:"durationNs"`
}

// Config describes a Queue.
type Config struct {
	Dir string // its own folder
	// Invoke makes a call. If it returns false, the function has not seen it, and it is tried again.
	Invoke func(c *Call, body *io.SectionReader, response http.ResponseWriter) (made bool)
	// Gateway answers callbacks that are addressed to the gateway by the name that functions use.
	Gateway http.Handler
	Log     *slog.Logger
}

// A Queue is safe for concurrent use.
type Queue struct {
	Config
	closing   context.Context
	stop      context.CancelFunc
	working   sync.WaitGroup
	callbacks chan struct{}

	mu    sync.Mutex
	lanes map[openfaas.Name]*lane
}

// A lane has one function's calls, so that a slow function holds up no other.
type lane struct {
	files   []string // that wait, oldest first
	workers int
	calls   int // on the disk
	bytes   int64
}

// Open goes on with the calls that are in the folder.
func Open(c Config) (*Queue, error) {
	q := &Queue{Config: c, callbacks: make(chan struct{}, maxCallbacks), lanes: map[openfaas.Name]*lane{}}
	q.closing, q.stop = context.WithCancel(context.Background())
	unfinished, _ := filepath.Glob(filepath.Join(c.Dir, ".*-*"))
	for _, path := range unfinished {
		_ = os.Remove(path)
	}
	names, err := durable.List(c.Dir)
	for _, name := range names {
		f, err := openFile(filepath.Join(c.Dir, name))
		if err != nil {
			c.Log.Error("a queued call cannot be read, and is left as it is", "error", err)
			continue
		}
		_ = f.Close()
		q.account(f.Name(), 1, f.body.Size())
		q.enqueue(f.Name(), f.path)
	}
	return q, err
}

// Stop starts no further call or callback. What is not done stays on the disk.
func (q *Queue) Stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.stop()
}

// Wait waits, after Stop, for the calls in flight.
func (q *Queue) Wait() { q.working.Wait() }

// Length returns how many of a function's calls are on the disk.
func (q *Queue) Length(name openfaas.Name) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[name]; l != nil {
		return l.calls
	}
	return 0
}

// Add returns once the call is on the disk.
func (q *Queue) Add(c Call, body io.Reader) error {
	if c.Callback != "" {
		if err := checkCallback(c.Callback, c.Local); err != nil {
			return err
		}
	}
	name := c.Name()
	if full := q.account(name, 1, 0); full {
		q.account(name, -1, 0)
		return openfaas.Errorf(http.StatusTooManyRequests, "the queue of %s is at its limit of %d calls or %d GiB: try again later", name, maxCalls, maxBytes>>30)
	}
	path := filepath.Join(q.Dir, uuid.Must(uuid.NewV7()).String())
	size, err := writeFile(path, &c, body)
	if err != nil {
		q.account(name, -1, 0)
		return err
	}
	q.account(name, 0, size)
	q.enqueue(name, path)
	return nil
}

// account changes what a lane has on the disk, and reports whether that is too much.
func (q *Queue) account(name openfaas.Name, calls int, bytes int64) (full bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[name]
	if l == nil {
		l = new(lane)
		q.lanes[name] = l
	}
	if l.calls, l.bytes = l.calls+calls, l.bytes+bytes; l.calls == 0 {
		delete(q.lanes, name)
	}
	return l.calls > maxCalls || l.bytes > maxBytes
}

func (q *Queue) enqueue(name openfaas.Name, path string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lanes[name]
	if l.files = append(l.files, path); l.workers < maxWorkers && q.closing.Err() == nil {
		l.workers++
		q.working.Go(func() {
			for path := q.next(l); path != ""; path = q.next(l) {
				q.process(name, path)
			}
		})
	}
}

// next returns "" to a worker that is to end.
func (q *Queue) next(l *lane) (path string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(l.files) == 0 || q.closing.Err() != nil {
		l.workers--
		return ""
	}
	path, l.files = l.files[0], l.files[1:]
	return path
}

// pause reports false if the queue stops meanwhile.
func (q *Queue) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-q.closing.Done():
		return false
	}
}
