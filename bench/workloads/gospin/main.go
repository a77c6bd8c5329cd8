//go:build linux

// Gospin is a function that computes for as many rounds as its path says. Like an event loop, it does one
// call at a time.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
)

func main() {
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("ADDRESS"), "127.0.0.1:0"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	var turn sync.Mutex
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rounds, _ := strconv.Atoi(r.URL.Path[1:])
		turn.Lock()
		defer turn.Unlock()
		state := uint64(1)
		for range rounds {
			state = state*6364136223846793005 + state>>29
		}
		_, _ = fmt.Fprintln(w, state)
	})))
}
