// Gostall is a server whose requests say how long a loop to run. The loop calls nothing, so only
// the runtime's preemption signal lets another request in.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
)

func serve(w http.ResponseWriter, r *http.Request) {
	var steps uint64
	if _, err := fmt.Fscan(r.Body, &steps); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	state := uint64(1)
	for step := range steps {
		state = (state*31 + step) % 1_000_003
	}
	fmt.Fprint(w, state)
}

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	go func() { log.Fatal(http.Serve(listener, http.HandlerFunc(serve))) }()
	<-terminated
}
