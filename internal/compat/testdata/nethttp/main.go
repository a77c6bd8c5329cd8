// Nethttp is a server on net/http.
package main

import (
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

type server struct {
	mu     sync.Mutex
	count  int
	digest uint32
}

// report needs s.mu held.
func (s *server) report(state string) {
	fmt.Printf("%d %s %d digest %08x\n", os.Getpid(), state, s.count, s.digest)
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	body := fmt.Appendf(nil, `{"echo":%s,"result":%d,"time":%d}`, request, rand.Uint32(), time.Now().UnixNano())
	s.mu.Lock()
	s.digest += crc32.ChecksumIEEE(body)
	if s.count++; s.count%100 == 0 {
		s.report("served")
	}
	s.mu.Unlock()
	_, _ = w.Write(body)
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
	s.mu.Lock()
	s.report("finished")
}
