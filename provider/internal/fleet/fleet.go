// Package fleet keeps functions running, and hands their replicas out to calls.
//
// Each function has one queue, and calls go by join-bounded-shortest-queue: to the ready replica with the
// fewest in flight, unless all have their limit. Then they wait in order of arrival, so none is committed
// to a replica that may turn out to be stuck behind a long call. Long calls also give up the CPU to young
// ones (quantum.go).
//
// A function has a goroutine that compares what runs with what should, and each replica has one that
// starts it, watches it and stops it. Both hold Function.mu only briefly, and never while they wait for
// the runtime. The lock order is Fleet.changing, Fleet.mu, Function.mu.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// maxStarts is how many containers are made at once.
const maxStarts = 4

// Config describes a Fleet.
type Config struct {
	Dir     string // its own folder
	Runtime sandbox.Runtime
	// Calls answers the calls that replicas make. Caller knows where its requests come from.
	Calls http.Handler
	Log   *slog.Logger
}

// A Fleet is all functions, with their namespaces and secrets. It is safe for concurrent use.
type Fleet struct {
	Config
	starts   chan struct{}
	running  sync.WaitGroup
	patience context.Context // ends when calls in flight are waited for no longer
	giveUp   context.CancelFunc

	fetching sync.RWMutex // read-locked while an image is fetched, and no function has it yet
	changing sync.Mutex   // held around each change to the files
	partial  bool         // some function's file could not be read, so its image is not known

	mu         sync.RWMutex
	namespaces map[string]openfaas.FunctionNamespace
	functions  map[openfaas.Name]*Function
	closed     bool
}

var errStopping = openfaas.Errorf(http.StatusServiceUnavailable, "the platform is stopping")

// Open starts the functions that are kept in the folder, and does not wait for them.
func Open(c Config) (*Fleet, error) {
	f := &Fleet{
		Config: c, starts: make(chan struct{}, maxStarts),
		namespaces: map[string]openfaas.FunctionNamespace{}, functions: map[openfaas.Name]*Function{},
	}
	f.patience, f.giveUp = context.WithCancel(context.Background())
	return f, f.load()
}

// Close lets the calls in flight end, until ctx does, and then stops every replica.
func (f *Fleet) Close(ctx context.Context) {
	f.changing.Lock()
	f.mu.Lock()
	f.closed = true
	for _, function := range f.functions {
		function.end(errStopping)
	}
	f.mu.Unlock()
	f.changing.Unlock()
	defer context.AfterFunc(ctx, f.giveUp)()
	f.running.Wait()
}

// Function returns one by its name.
func (f *Fleet) Function(name openfaas.Name) (*Function, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if function := f.functions[name]; function != nil {
		return function, nil
	} else if err := name.Check(); err != nil {
		return nil, openfaas.Errorf(http.StatusNotFound, "there is no such function: %v", err)
	}
	return nil, notFound(name)
}

func notFound(name openfaas.Name) error {
	return openfaas.Errorf(http.StatusNotFound, "there is no function %s in namespace %s", name.Function, name.Namespace)
}

// Functions returns those of a namespace, or for "" all, by name.
func (f *Fleet) Functions(namespace string) []*Function {
	f.mu.RLock()
	defer f.mu.RUnlock()
	all := slices.SortedFunc(maps.Values(f.functions), func(a, b *Function) int { return cmp.Compare(a.Name.Function, b.Name.Function) })
	return slices.DeleteFunc(all, func(function *Function) bool { return namespace != "" && function.Name.Namespace != namespace })
}

// change runs one change to the files and to what runs.
func (f *Fleet) change(do func() error) error {
	f.changing.Lock()
	defer f.changing.Unlock()
	if f.closed {
		return errStopping
	}
	return do()
}
