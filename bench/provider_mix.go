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

	mixCores    = 2
	mixLoad     = 0.7 // of those, by the calls' own work
	mixReplicas = 4
	mixTurn     = 5 * time.Second
	mixTarget   = 0.5 // of round-robin's slowdown
)

// An arrival is a call that is due at some time of a turn, whether or not earlier ones have ended.
type arrival struct{ at, work time.Duration }

func poisson(seed uint64, longShare float64) (arrivals []arrival) {
	random := rand.New(rand.NewPCG(seed, 0))
	meanWork := longShare*float64(longCall) + (1-longShare)*float64(shortCall)
	for at := time.Duration(0); at < mixTurn; at += time.Duration(random.ExpFloat64() * meanWork / (mixLoad * mixCores)) {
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
func (b *bench) providerMix(ctx context.Context, p *platform, rounds int, longShare float64) ([]row, error) {
	speed, err := b.measureSpin(ctx)
	for i := range mixReplicas {
		err = cmp.Or(err, p.deploy(fmt.Sprint("single-", i), 1, map[string]string{"concurrency": "10000", "quantum": "0"}))
	}
	if err = cmp.Or(err, p.deploy("pooled", mixReplicas, nil)); err != nil {
		return nil, err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: patience}
	defer client.CloseIdleConnections()
	var tails samples
	for round := -1; round < rounds && ctx.Err() == nil; round++ { // the first warms up
		arrivals := poisson(uint64(round), longShare)
		for a := range turns(1, straced) {
			slowdowns, err := play(arrivals, func(i int) error {
				function := fmt.Sprint("single-", i%mixReplicas)
				if a == recorded {
					function = "pooled"
				}
				return get(client, fmt.Sprintf("http://%s/function/%s/%.0f", p.address, function, speed*float64(arrivals[i].work)))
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
	return []row{r}, nil
}

// measureSpin returns gospin's rounds in a nanosecond.
func (b *bench) measureSpin(ctx context.Context) (float64, error) {
	const rounds = 20_000_000
	c, stop, err := b.startSpinner(ctx)
	if err != nil {
		return 0, err
	}
	defer stop()
	times := make([]float64, 15)
	for i := range times {
		if times[i], err = c.time(postCall(fmt.Sprint("/", rounds), "", "")); err != nil {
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
