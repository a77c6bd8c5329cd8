package fleet

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	startPatience = 5 * time.Minute
	// stopGrace is short, since a replica has no call left by then, and of-watchdog would idle for 30 s.
	stopGrace = 2 * time.Second
	// afterthought is how long a replica lives on after a call has failed: for its own end to show, or for
	// the supervisor to log where it is stuck.
	afterthought = time.Second
)

// A replica is a container, from before it starts until after it has stopped.
type replica struct {
	function *Function
	plan     *plan
	slot     int // the lowest that was free
	instance string
	started  time.Time
	serving  context.Context // ends when it is retired
	retire   context.CancelFunc
	suspect  chan struct{} // asks whether it still listens
	inFlight sync.WaitGroup
	pool     pool

	// These belong to Function.mu.
	box             sandbox.Replica // nil until it runs, and then fixed
	ready, wasReady bool
	stuck           bool // a call has timed out, and may still be running
	calls           []*Call
	lastCall        uint64 // its number among the function's
	yielding        bool
	looks           *time.Timer // at the calls' use of the CPU
	nextLook        time.Time   // zero while that is not set
	cpuUsed         time.Duration
	cpuShare        float64
}

// rank spreads slots evenly over [0, 1), however many there are: 0, 1/2, 1/4, 3/4 and so on.
func rank(slot int) float64 { return float64(bits.Reverse16(uint16(slot))) / (1 << 16) }

func (f *Function) startReplica(slot int) *replica {
	r := &replica{
		function: f, plan: f.plan, slot: slot, started: time.Now(), suspect: make(chan struct{}, 1),
		instance: fmt.Sprintf("%.40s-%s", f.Name.Function, strings.ToLower(rand.Text()[:10])),
	}
	r.serving, r.retire = context.WithCancel(context.Background())
	f.replicas = append(f.replicas, r)
	f.fleet.running.Go(r.live)
	return r
}

// live is the replica's goroutine.
func (r *replica) live() {
	f := r.function
	stdout, stderr := f.Logs.Writer(r.instance), f.Logs.Writer(r.instance)
	defer func() { _, _ = stdout.Close(), stderr.Close() }()
	if r.plan.remark != "" {
		f.Logs.Add(r.instance, r.plan.remark)
	}
	box, err := r.start(stdout, stderr)
	if err != nil {
		f.lose(r, fmt.Errorf("the replica cannot be started: %w", err))
		return
	}
	f.lose(r, r.serve(box))
	r.drain(box)
	r.pool.close()
	if err := box.Stop(stopGrace); err != nil {
		f.fleet.Log.Error("a replica has not stopped cleanly", "function", f.Name, "error", err)
	}
}

func (r *replica) start(stdout, stderr io.Writer) (sandbox.Replica, error) {
	fleet, spec := r.function.fleet, r.plan.spec
	select {
	case fleet.starts <- struct{}{}:
		defer func() { <-fleet.starts }()
	case <-r.serving.Done():
		return nil, r.serving.Err()
	}
	spec.Instance, spec.Rank, spec.Stdout, spec.Stderr = r.instance, rank(r.slot), stdout, stderr
	spec.Secrets = fleet.readSecrets(spec.Namespace, r.plan.secrets)
	spec.Gateway = http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		fleet.Calls.ServeHTTP(w, request.WithContext(context.WithValue(request.Context(), callerKey{}, r)))
	})
	box, err := fleet.Runtime.Start(r.serving, spec)
	if err != nil {
		return nil, err
	}
	// A secret may have changed meanwhile. From here on, such a change finds this replica.
	fleet.changing.Lock()
	defer fleet.changing.Unlock()
	r.function.alter(func() { r.box = box })
	for name, value := range fleet.readSecrets(spec.Namespace, r.plan.secrets) {
		if !bytes.Equal(value, spec.Secrets[name]) {
			_ = box.SetSecret(name, value) // it then has the old one, as if the change had come later
		}
	}
	return box, nil
}

// serve returns why the replica can take no more calls.
func (r *replica) serve(box sandbox.Replica) error {
	for pause := time.Duration(0); ; pause = afterthought / 10 {
		if err := r.awaitListening(box, pause); err != nil {
			return err
		}
		r.function.alter(func() {
			if r.ready, r.wasReady = r.serving.Err() == nil, true; r.plan == r.function.plan {
				r.function.unborn = 0
			}
		})
		select {
		case <-r.suspect:
		case <-box.Done():
			return explainExit(box.Exit())
		case <-r.serving.Done():
			return r.serving.Err()
		}
	}
}

func (r *replica) awaitListening(box sandbox.Replica, pause time.Duration) error {
	for ports, began := r.plan.ports, time.Now(); len(ports) > 0; pause = min(max(time.Since(began)/20, time.Millisecond), time.Second) {
		select {
		case <-time.After(pause):
		case <-box.Done():
			return explainExit(box.Exit())
		case <-r.serving.Done():
			return r.serving.Err()
		}
		if conn, err := box.Dial(r.serving, ports[0]); err == nil {
			_, ports = conn.Close(), ports[1:]
		} else if time.Since(began) > startPatience {
			return fmt.Errorf("the replica has not listened on port %d within %v", ports[0], startPatience)
		}
	}
	return nil
}

func explainExit(e sandbox.Exit) error {
	if e.OutOfMemory {
		return errors.New("the replica ran out of memory, and was killed at its limit")
	}
	return fmt.Errorf("the replica exited with status %d", e.Status)
}

// drain waits for the calls in flight, each of which has a deadline.
func (r *replica) drain(box sandbox.Replica) {
	idle := make(chan struct{})
	go func() {
		defer close(idle)
		r.inFlight.Wait()
		r.function.mu.Lock()
		stuck := r.stuck
		r.function.mu.Unlock()
		if stuck {
			time.Sleep(afterthought)
		}
	}()
	select {
	case <-idle:
	case <-box.Done():
	case <-r.function.fleet.patience.Done():
	}
}

// doubt takes the replica out of service until it is seen to listen.
func (r *replica) doubt() {
	r.function.mu.Lock()
	defer r.function.mu.Unlock()
	r.ready = false
	select {
	case r.suspect <- struct{}{}:
	default:
	}
}

// abandon replaces a replica that a call may be spinning in. Nothing else can stop that.
func (r *replica) abandon() {
	f := r.function
	f.alter(func() {
		if r.stuck = true; r.serving.Err() == nil {
			f.Logs.Add(r.instance, "reprise: a call has timed out, so the replica is replaced")
			f.retire(r)
		}
	})
}
