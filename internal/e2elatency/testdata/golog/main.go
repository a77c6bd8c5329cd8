// Golog answers /flush at once, and then writes to a full pipe with its log's lock held. Any other call has to log.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

var logLock sync.Mutex

//go:noinline
func flushLog(pipe io.Writer, locked chan<- struct{}) {
	logLock.Lock()
	defer logLock.Unlock()
	close(locked)
	_, _ = pipe.Write(make([]byte, 1<<20))
}

//go:noinline
func writeLog() {
	logLock.Lock()
	defer logLock.Unlock()
}

func main() {
	drain, pipe, err := os.Pipe()
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/flush", func(http.ResponseWriter, *http.Request) {
		locked := make(chan struct{})
		go flushLog(pipe, locked)
		<-locked
	})
	http.HandleFunc("/", func(http.ResponseWriter, *http.Request) {
		time.AfterFunc(time.Second, func() { _, _ = io.Copy(io.Discard, drain) })
		writeLog()
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}
