package function

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
)

var hoard [][]byte

func Handle(w http.ResponseWriter, r *http.Request) {
	path := r.URL.Path
	fmt.Fprintln(os.Stderr, "reached", path)
	for path == "/oom" {
		hoard = append(hoard, bytes.Repeat([]byte("x"), 8<<20))
	}
	for path == "/spin" {
	}
	if path == "/crash" {
		go func() { *(*int)(nil) = 1 }()
		select {}
	}
	if path == "/fail" {
		w.WriteHeader(http.StatusInternalServerError)
	}
	fmt.Fprintln(w, "EDITION", rand.Float64())
}
