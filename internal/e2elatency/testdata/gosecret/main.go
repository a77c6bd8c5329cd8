// Gosecret looks up the bytes of a request's token in a table, or on /evenly reads all of the table for each.
package main

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net"
	"net/http"
)

var table [256]byte

func handle(w http.ResponseWriter, r *http.Request) {
	token := []byte(r.Header.Get("X-Token"))
	for i, secret := range token {
		if r.URL.Path != "/evenly" {
			token[i] = table[secret] // leaks an address
			continue
		}
		found := 0
		for k, value := range table {
			found = subtle.ConstantTimeSelect(subtle.ConstantTimeByteEq(byte(k), secret), int(value), found)
		}
		token[i] = byte(found)
	}
	w.Header().Set("Content-Type", "application/octet-stream") // or the server would look at the body
	_, _ = w.Write(token)
}

func main() {
	for i := range table {
		table[i] = byte(i*167 + 13)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(handle)))
}
