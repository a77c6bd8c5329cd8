// Two calls wait for each other, and then count by turns. A third answers that its time was up.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"time"
)

var meeting = make(chan bool)

//go:noinline
func meet() {
	select {
	case meeting <- true:
	case <-meeting:
	}
}

//go:noinline
func count(name string) string {
	for range 3 {
		meet() // meets
	}
	return name
}

func handle(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/late" {
		time.Sleep(500 * time.Millisecond) // sleeps
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	fmt.Fprint(w, count(r.URL.Path))
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle)))
}
