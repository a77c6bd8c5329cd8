package service

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
)

// workerWord is the only argument of a worker.
const workerWord = "service-worker"

// A job is the first line of a worker's stdin. The request's body follows.
type job struct {
	Operation    string
	Query        string
	Grant        access.Grant
	Store        storeSettings
	ObjectStores []string
	MaxMemory    int64
}

type storeSettings struct {
	store.Config
	Remark struct{} // hides the function from JSON
}

// do runs the job in this process, and writes its answer as frames.
func (j *job) do(ctx context.Context, op operation.Served, input io.Reader, output io.Writer) error {
	query, err := url.ParseQuery(j.Query)
	if err != nil {
		return err
	}
	// A reference is followed with its function's credentials, and never with the operator's.
	environ := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "REPRISE_S3_") })
	site := operation.Site{
		Store: j.Store.Config, Grant: j.Grant, MaxMemory: j.MaxMemory,
		Objects: objects.ResolverOptions{Environ: append(environ, "REPRISE_S3_ENDPOINT="), Stores: objects.Only(j.ObjectStores)},
	}
	answer := operation.NewSender(output)
	return answer.End(op.Serve(ctx, site, query, answer.Streams(input), answer.Value))
}

// RunWorker does a Service's job, if that is what this process was started for. Then the program must end.
func RunWorker() (ran bool, err error) { return runWorker(operation.All()) }

func runWorker(operations []operation.Served) (ran bool, err error) {
	if len(os.Args) != 2 || os.Args[1] != workerWord {
		return false, nil
	}
	input := bufio.NewReader(os.Stdin)
	line, err := input.ReadBytes('\n')
	var j job
	if err := cmp.Or(err, json.Unmarshal(line, &j)); err != nil {
		return true, fmt.Errorf("%s is for the replay service to run: %w", workerWord, err)
	}
	i := slices.IndexFunc(operations, func(op operation.Served) bool {
		route, _, _ := op.Describe()
		return route.Name == j.Operation
	})
	if i < 0 {
		return true, fmt.Errorf("%.40q is no job of the replay service", j.Operation)
	}
	yieldToFunctions(j.Operation == operation.VerifyReplays.Name)
	go watchHeap(j.MaxMemory)
	return true, j.do(context.Background(), operations[i], input, os.Stdout)
}

// statusOutOfMemory is that of a worker whose own heap has outgrown the limit.
const statusOutOfMemory = 3

// watchHeap bounds what a recording can make its reader hold. The replay's sandbox bounds the guests.
func watchHeap(limit int64) {
	const floor = 1 << 30 // for showing two whole bodies
	limit = max(limit, floor)
	debug.SetMemoryLimit(limit / 4 * 3)
	heap := []runtimemetrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for range time.Tick(100 * time.Millisecond) {
		if runtimemetrics.Read(heap); heap[0].Value.Uint64() > uint64(limit) {
			os.Exit(statusOutOfMemory)
		}
	}
}

// perform runs an operation, and returns its result. visit gets each frame, and the reader that has the next.
func (s *Service) perform(ctx context.Context, op operation.Served, g access.Grant, query url.Values, input io.Reader,
	visit func(operation.Frame, *bufio.Reader) error,
) error {
	s.working.RLock()
	defer s.working.RUnlock()
	if err := context.Cause(s.closing); err != nil {
		return err
	}
	route, _, _ := op.Describe()
	j := &job{route.Name, query.Encode(), g, storeSettings{Config: s.config.Store}, s.config.ObjectStores, s.config.MaxMemory}
	start := s.startWorker
	if route.Load == operation.Light {
		start = here(op)
	}
	output, stop, err := start(ctx, j, input)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		s.config.Log.Error("cannot start a worker", "error", err)
		return operation.Errorf(operation.Internal, "the service cannot start a worker; its own log says why")
	}
	frames := bufio.NewReaderSize(output, 64<<10)
	end, err := operation.ReadFrames(frames, func(f operation.Frame) error { return visit(f, frames) })
	death := stop(err == nil)
	if errors.Is(err, operation.ErrCut) {
		return cmp.Or(context.Cause(ctx), death, err)
	}
	return cmp.Or(err, end.Err())
}

// here returns a stand-in for startWorker, which needs no process.
func here(op operation.Served) func(context.Context, *job, io.Reader) (io.Reader, func(bool) error, error) {
	return func(ctx context.Context, j *job, input io.Reader) (io.Reader, func(bool) error, error) {
		var output bytes.Buffer
		return &output, func(bool) error { return nil }, j.do(ctx, op, input, &output)
	}
}

// startWorker returns a worker's answer. stop kills it unless that has ended, waits, and says how it died.
func (s *Service) startWorker(ctx context.Context, j *job, input io.Reader) (_ io.Reader, stop func(ended bool) error, err error) {
	line, err := json.Marshal(j)
	if err != nil {
		return nil, nil, err
	}
	cmd, err := ownCommand(ctx, workerWord)
	if err != nil {
		return nil, nil, err
	}
	var complaint firstBytes
	cmd.Stdin, cmd.Stderr = io.MultiReader(bytes.NewReader(append(line, '\n')), input), &complaint
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	return output, func(ended bool) error {
		if !ended {
			_ = cmd.Process.Kill()
		}
		if live, ok := input.(*liveInput); ok {
			live.detach() // or Wait would wait for the client's next word
		}
		exit, failed := errors.AsType[*exec.ExitError](cmd.Wait())
		if failed && exit.ExitCode() == statusOutOfMemory {
			return operation.Errorf(operation.Failed, "this needs more memory than the service's limit of %d MiB", j.MaxMemory>>20)
		} else if len(complaint) > 0 {
			s.config.Log.Error("a worker has failed", "operation", j.Operation, "stderr", string(complaint))
		}
		return operation.Errorf(operation.Internal, "the service's worker died before it had answered: %v", cmd.ProcessState)
	}, err
}

// firstBytes keeps the start of what is written.
type firstBytes []byte

func (b *firstBytes) Write(p []byte) (int, error) {
	const most = 8 << 10
	*b = append(*b, p[:min(len(p), most-len(*b))]...)
	return len(p), nil
}
