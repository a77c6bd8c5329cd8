package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	shortCall, longCall = time.Millisecond, 100 * time.Millisecond

	mixLoad   = 0.7 // of what the machine can serve, with the client on it too
	mixTurn   = 5 * time.Second
	mixTarget = 0.5 // of round-robin's slowdown
)

// An arrival is a call that is due at some time of a turn, whether or not earlier ones have ended.
type arrival struct{ at, work time.Duration }

// poisson offers work at some seconds a second.
func poisson(seed uint64, longShare, rate float64) (arrivals []arrival) {
	random := rand.New(rand.NewPCG(seed, 0))
	meanWork := longShare*float64(longCall) + (1-longShare)*float64(shortCall)
	for at := time.Duration(0); at < mixTurn; at += time.Duration(random.ExpFloat64() * meanWork / rate) {
		work := shortCall
		if random.Float64() < longShare {
			work = longCall
		}
		arrivals = append(arrivals, arrival{at, work})
	}
	return arrivals
}

// providerMix compares the provider's dispatch with round-robin, on the same arrivals. Round-robin is the
// client's: it calls functions of one replica each in turn, which have no bound and never yield. All are
// recorded, and all calls go through the gateway.
func providerMix(ctx context.Context, p *platform, rounds, replicas int, longShare float64) ([]row, error) {
	err := p.deploySpinner("pooled", replicas, nil)
	for i := range replicas {
		err = cmp.Or(err, p.deploySpinner(fmt.Sprint("single-", i), 1, map[string]string{"concurrency": "10000", "quantum": "0"}))
	}
	speed, measureErr := p.measureSpin("pooled")
	if err = cmp.Or(err, measureErr); err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: patience}
	defer client.CloseIdleConnections()
	call := func(function string, work time.Duration) error {
		return get(client, fmt.Sprintf("http://%s/function/%s/%.0f", p.address, function, speed*float64(work)))
	}
	capacity, err := saturate(replicas, longShare, func(work time.Duration) error { return call("pooled", work) })
	if err != nil {
		return nil, err
	}
	var tails samples
	for round := -1; round < rounds && ctx.Err() == nil; round++ { // the first warms up
		arrivals := poisson(uint64(round), longShare, mixLoad*capacity)
		for a := range turns(1, straced) {
			slowdowns, err := play(arrivals, func(i int) error {
				if a == recorded {
					return call("pooled", arrivals[i].work)
				}
				return call(fmt.Sprint("single-", i%replicas), arrivals[i].work)
			})
			if err != nil {
				return nil, err
			} else if round >= 0 {
				tails[a] = append(tails[a], quantile(slowdowns, 0.99))
			}
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r := comparison{label: "p99 slowdown", relation: ratio, target: mixTarget}.row(tails)
	r.cells[native] = fmt.Sprintf("%.0fx", mean(tails[native]))
	return []row{r, {label: fmt.Sprintf("the calls' own work is %.2f cores", mixLoad*capacity)}}, nil
}

// saturate returns the seconds of work that get done in one, with a caller for each replica.
func saturate(callers int, longShare float64, call func(work time.Duration) error) (float64, error) {
	arrivals, errs := poisson(0, longShare, 2), make([]error, callers)
	work, total := make(chan time.Duration, len(arrivals)), time.Duration(0)
	for _, a := range arrivals {
		work <- a.work
		total += a.work
	}
	close(work)
	var running sync.WaitGroup
	began := time.Now()
	for i := range callers {
		running.Go(func() {
			for w := range work {
				errs[i] = cmp.Or(errs[i], call(w))
			}
		})
	}
	running.Wait()
	return float64(total) / float64(time.Since(began)), cmp.Or(errs...)
}

// measureSpin returns gospin's rounds in a nanosecond, as it is deployed.
func (p *platform) measureSpin(function string) (float64, error) {
	const rounds = 5_000_000
	c, err := dial(p.address)
	if err != nil {
		return 0, err
	}
	defer func() { _ = c.close() }()
	times := make([]float64, 25)
	for i := range times {
		if times[i], err = c.time(postCall(fmt.Sprint("/function/", function, "/", rounds), "", "")); err != nil {
			return 0, err
		}
	}
	return rounds / median(times), nil
}

// play returns each call's time, from when it was due, over its work.
func play(arrivals []arrival, call func(i int) error) ([]float64, error) {
	slowdowns, errs := make([]float64, len(arrivals)), make([]error, len(arrivals))
	var calls sync.WaitGroup
	began := time.Now()
	for i, a := range arrivals {
		for wait := a.at - time.Since(began); wait > 0; wait = a.at - time.Since(began) {
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(wait))), nil) // Go's own sleep is up to a millisecond late
		}
		calls.Go(func() {
			errs[i] = call(i)
			slowdowns[i] = float64(time.Since(began)-a.at) / float64(a.work)
		})
	}
	calls.Wait()
	return slowdowns, cmp.Or(errs...)
}

func get(client *http.Client, url string) error {
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status + ": " + string(body))
	}
	return err
}
