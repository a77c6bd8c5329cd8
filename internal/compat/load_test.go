//go:build linux && amd64

package compat

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const connections = 8

// A load describes requests that have all been answered.
type load struct {
	tally
	start, end time.Time
	underWay   time.Time // when a fifth had been sent
	responses  []string  // their bodies, by the number that is each request's X-Call-Id
}

// A tally sums up responses, as the package comment describes.
type tally struct {
	count  int
	digest uint32
}

func sendLoad(address string) (load, error) {
	l := load{tally: tally{count: 10_000}, start: time.Now()}
	if testing.Short() {
		l.count = 2_000
	}
	l.responses = make([]string, 1+l.count)
	var (
		sent    atomic.Int64
		digest  atomic.Uint32
		errs    [connections]error
		senders sync.WaitGroup
	)
	for i := range connections {
		senders.Go(func() {
			// One connection, which is opened again only if the server closes it.
			client := &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}
			defer client.CloseIdleConnections()
			for n := int(sent.Add(1)); n <= l.count; n = int(sent.Add(1)) {
				if n == l.count/5 {
					l.underWay = time.Now()
				}
				body, err := post(client, address, n)
				if err != nil {
					errs[i] = fmt.Errorf("request %d: %w", n, err)
					return
				}
				l.responses[n] = string(body)
				digest.Add(crc32.ChecksumIEEE(body))
			}
		})
	}
	senders.Wait()
	l.digest, l.end = digest.Load(), time.Now()
	return l, errors.Join(errs[:]...)
}

// post returns the body of the response, which must quote the request's.
func post(client *http.Client, address string, n int) ([]byte, error) {
	request := fmt.Sprintf(`{"order":%d}`, n)
	r, err := http.NewRequest(http.MethodPost, "http://"+address, strings.NewReader(request))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("X-Call-Id", strconv.Itoa(n))
	response, err := client.Do(r)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && (response.StatusCode != http.StatusOK || !strings.Contains(string(body), request)) {
		err = fmt.Errorf("got %s: %.200q", response.Status, body)
	}
	return body, err
}
