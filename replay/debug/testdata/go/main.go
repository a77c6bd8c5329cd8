// This server fails for about one order in three.
package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"time"
)

type Order struct {
	Items  []int
	Total  int
	Labels map[string]int
	Last   error
}

var served int

//go:noinline
func addUp(order *Order) {
	for _, price := range order.Items {
		order.Total += price // adds
	}
}

//go:noinline
func split(order *Order, ticket int) string {
	parts := ticket % 3                     // sets
	note := fmt.Sprintf("parts: %d", parts) // before
	share := order.Total / parts            // fails
	return fmt.Sprint(share, note, ticket)
}

func handle(w http.ResponseWriter, r *http.Request) {
	order := &Order{Items: []int{3, 4, 5}, Labels: map[string]int{"gift": 1}, Last: net.UnknownNetworkError("none")} // begins
	ticket := 1 + rand.IntN(999999)
	addUp(order)
	fmt.Println("ticket", ticket)
	if r.URL.Path == "/sleep" {
		time.Sleep(time.Minute) // sleeps
	}
	for r.URL.Path == "/spin" { // spins
		served++ // spins
	}
	fmt.Fprint(w, split(order, ticket)) // calls
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle))) // which hangs up after a panic
}
