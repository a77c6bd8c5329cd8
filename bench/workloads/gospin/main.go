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

// stir gives the loop a body of ordinary length. In a shorter one, the recorder's probe would be a large part.
func stir(state uint64) uint64 {
	const multiplier = 6364136223846793005
	state = state*multiplier + state>>29
	state = state*multiplier + state>>31
	return state*multiplier + state>>27
}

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
			state = stir(stir(stir(stir(state))))
		}
		_, _ = fmt.Fprintln(w, state)
	})))
}
