// Goecho is a JSON echo server, for tests and benchmarks. See ../README.md.
package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// A server sums up every response, so that a replay that strays prints another last line.
type server struct {
	mu       sync.Mutex
	requests int
	digest   uint32
}

type reply struct {
	Echo   json.RawMessage `json:"echo"`
	Random float64         `json:"random"`
	Time   float64         `json:"time"`
}

func answer(request io.Reader) ([]byte, error) {
	echo, err := io.ReadAll(request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(reply{echo, rand.Float64(), float64(time.Now().UnixMicro()) / 1e6})
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body, err := answer(r.Body)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		body = []byte(`{"error":"the body is not JSON"}`)
	}
	s.mu.Lock()
	s.requests++
	s.digest = crc32.Update(s.digest, crc32.IEEETable, body)
	s.mu.Unlock()
	_, _ = w.Write(body) // a client that has left needs no answer
}

func (s *server) summary() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Sprintf("served %d requests, digest %08x", s.requests, s.digest)
}

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())

	var s server
	go func() { log.Fatal(http.Serve(listener, &s)) }()
	<-terminated
	fmt.Println(s.summary())
}
