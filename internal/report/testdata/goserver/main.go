// Command goserver does the work that servers_test.go asks for, on goroutines.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

func work(w http.ResponseWriter, r *http.Request) {
	mark, _ := io.ReadAll(r.Body)
	fmt.Printf("begin %s\n", mark)
	if r.URL.Path == "/crash" {
		log.Fatal("as asked")
	}
	time.Sleep(5 * time.Millisecond)
	response, err := http.Get(fmt.Sprintf("%s/%s", os.Getenv("BACKEND"), mark))
	if err != nil {
		panic(err)
	}
	response.Body.Close()
	fmt.Printf("end %s\n", mark)
	fmt.Fprintf(w, "%s %s", mark, os.Getenv("API_TOKEN"))
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(work)))
}
