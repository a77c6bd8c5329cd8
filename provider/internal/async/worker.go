package async

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

const mostRetryDelay = 5 * time.Second

// process takes a call as far as its callback, which does not keep the worker.
func (q *Queue) process(name openfaas.Name, path string) {
	f, err := openFile(path)
	if err != nil {
		q.Log.Error("a queued call cannot be read", "error", err)
		q.account(name, -1, 0)
		return
	}
	defer f.Close()
	size := f.body.Size()
	if f.Result == nil {
		response, made := q.invoke(f)
		if !made {
			return
		}
		if f.Result = &response.Result; f.Callback != "" {
			q.account(name, 0, -size)
			if size, err = writeFile(path, &f.Call, &response.body); err != nil {
				q.Log.Error("the result of a queued call is lost", "function", name, "error", err)
			}
			q.account(name, 0, size)
		}
	}
	finish := func() {
		q.account(name, -1, -size)
		if err := os.Remove(path); err != nil {
			q.Log.Error("a queued call will be made again", "error", err)
		}
	}
	if f.Callback == "" || err != nil {
		finish()
		return
	}
	q.working.Go(func() {
		if q.callBack(path) {
			finish()
		}
	})
}

// invoke tries until the function has had the call, or the queue stops.
func (q *Queue) invoke(f *file) (_ *response, made bool) {
	for delay := 50 * time.Millisecond; ; delay = min(2*delay, mostRetryDelay) {
		r, began := newResponse(f.Callback != ""), time.Now()
		if q.Invoke(&f.Call, f.newBody(), r) {
			r.Duration = time.Since(began)
			return r.checked(), true
		} else if !q.pause(delay) {
			return nil, false
		}
	}
}

// A response collects an answer.
type response struct {
	Result
	body            bytes.Buffer
	wanted, tooLong bool
}

func newResponse(wanted bool) *response {
	return &response{Result: Result{Header: http.Header{}}, wanted: wanted}
}

func (r *response) Header() http.Header { return r.Result.Header }

// WriteHeader replaces what has been written. That is how an answer that breaks off becomes a failure.
func (r *response) WriteHeader(status int) {
	r.Status, r.tooLong = status, false
	r.body.Reset()
}

func (r *response) Write(p []byte) (int, error) {
	if r.tooLong = r.tooLong || r.body.Len()+len(p) > MaxBody; r.wanted && !r.tooLong {
		r.body.Write(p)
	}
	return len(p), nil
}

func (r *response) checked() *response {
	if r.Status = cmp.Or(r.Status, http.StatusOK); r.tooLong {
		http.Error(r, fmt.Sprintf("the response is over the limit of %d MiB for a callback", MaxBody>>20), http.StatusBadGateway)
	}
	return r
}
