// This server prices an order, by a tariff from a bucket and a rate from another server.
package main

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
)

var client = http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func fetch(url string) (fields map[string]int) {
	answer, err := client.Get(url)
	if err != nil {
		panic(err)
	}
	defer answer.Body.Close()
	json.NewDecoder(answer.Body).Decode(&fields)
	return fields
}

func handle(w http.ResponseWriter, r *http.Request) {
	var order struct {
		To      string
		Weights []int
	}
	json.NewDecoder(r.Body).Decode(&order)
	tariff := fetch(os.Getenv("TARIFF"))
	rate := fetch(os.Getenv("RATES") + "/rate?to=" + order.To)["rate"]
	total := 0
	for _, weight := range order.Weights {
		total += weight * tariff["perKilo"]
	}
	if rate == 0 { // parts
		fetch(os.Getenv("RATES") + "/complain") // complains
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	fmt.Fprintf(w, `{"price": %d}`, total/rate) // answers
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle)))
}
