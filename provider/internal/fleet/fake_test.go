package fleet

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// A machine has servers of this process for replicas, so that a test can say how much CPU each has had.
// internal/e2eplatform has real ones.
type machine struct{ handler http.HandlerFunc }

func (machine) Fetch(_ context.Context, reference string) (sandbox.Image, error) {
	return sandbox.Image{Digest: reference, Args: []string{"server"}}, nil
}

func (machine) Prune(context.Context, []sandbox.Image) error { return nil }

func (m machine) Start(context.Context, sandbox.Spec) (sandbox.Replica, error) {
	return &box{server: httptest.NewServer(m.handler), done: make(chan struct{})}, nil
}

type box struct {
	server   *httptest.Server
	cpu      atomic.Int64
	yielding atomic.Bool
	done     chan struct{}
	stopping sync.Once
}

func (b *box) Dial(context.Context, int) (*net.TCPConn, error) {
	return net.DialTCP("tcp", nil, b.server.Listener.Addr().(*net.TCPAddr))
}

func (b *box) Memory() int64                  { return 0 }
func (b *box) CPU() time.Duration             { return time.Duration(b.cpu.Load()) }
func (b *box) Yield(on bool)                  { b.yielding.Store(on) }
func (b *box) SetSecret(string, []byte) error { return nil }
func (b *box) Done() <-chan struct{}          { return b.done }
func (b *box) Exit() sandbox.Exit             { return sandbox.Exit{} }

func (b *box) Stop(time.Duration) error {
	b.stopping.Do(func() {
		b.server.Close()
		close(b.done)
	})
	return nil
}

type failer interface {
	Helper()
	Fatal(...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t failer, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("still not so: ", what)
		}
	}
}

func open(t *testing.T, dir string, handler http.HandlerFunc) *Fleet {
	f, err := Open(Config{Dir: dir, Runtime: machine{handler}, Log: slog.New(slog.NewTextHandler(io.Discard, nil))})
	must(t, err)
	t.Cleanup(func() { f.Close(t.Context()) }) // whose context has ended
	return f
}

// deploy takes annotations as names and values in turn.
func deploy(t failer, f *Fleet, name string, replicas int, pairs ...string) *Function {
	d := openfaas.FunctionDeployment{Service: name, Settings: openfaas.Settings{Namespace: "openfaas-fn", Image: "image"}}
	d.Labels = map[string]string{"com.openfaas.scale.min": strconv.Itoa(replicas), "com.openfaas.scale.max": strconv.Itoa(replicas)}
	for i := 0; i < len(pairs); i += 2 {
		d.Labels[pairs[i]] = pairs[i+1]
	}
	function, err := f.Deploy(context.Background(), d, false)
	must(t, err)
	must(t, function.AwaitRollout(context.Background()))
	return function
}

func acquire(t failer, f *Function, callID string) *Call {
	c, err := f.Acquire(context.Background(), callID)
	must(t, err)
	return c
}
