// Gofailing is a server whose calls log a line, take long and fail: what a search is meant to find.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func fail(w http.ResponseWriter, _ *http.Request) {
	time.Sleep(1200 * time.Millisecond)
	fmt.Println("the ledger is locked")
	w.WriteHeader(http.StatusServiceUnavailable)
}

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	go func() { log.Fatal(http.Serve(listener, http.HandlerFunc(fail))) }()
	<-terminated
}
