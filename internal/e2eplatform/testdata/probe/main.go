// Probe is a function that tells what it sees. It is a server, a watchdog's command, or with an argument a
// plain program.
package main

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

var (
	self          = rand.Text()
	calls, active atomic.Int32
)

func isRecorded() bool {
	maps, _ := os.ReadFile("/proc/self/maps")
	return strings.Contains(string(maps), "reprise")
}

func main() {
	if os.Getenv("ALLERGIC") != "" && isRecorded() || os.Getenv("BROKEN") != "" {
		log.Fatal("cannot start")
	}
	switch {
	case len(os.Args) > 1:
		answerOnce("GET", os.Args[1], nil)
	case os.Getenv("Http_Method") != "":
		answerOnce(os.Getenv("Http_Method"), os.Getenv("Http_Path")+"?"+os.Getenv("Http_Query"), os.Stdin)
	default:
		port := cmp.Or(os.Getenv("PORT"), "8080")
		if os.Getenv("mode") == "http" {
			port = "5000"
		}
		log.Fatal(http.ListenAndServe(":"+port, http.HandlerFunc(handle)))
	}
}

func answerOnce(method, target string, body io.Reader) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, body)
	r.Header.Set("X-Call-Id", os.Getenv("Http_X_Call_Id"))
	handle(w, r)
	if _, _ = io.Copy(os.Stdout, w.Body); w.Code >= 500 {
		os.Exit(1)
	}
}

func handle(w http.ResponseWriter, r *http.Request) {
	number, beside := calls.Add(1), active.Add(1)
	defer active.Add(-1)
	q := r.URL.Query()
	if q.Has("log") {
		fmt.Fprintln(os.Stderr, q.Get("log"))
	}
	delay, _ := time.ParseDuration(q.Get("sleep"))
	time.Sleep(delay)
	switch r.URL.Path {
	case "/status":
		status, _ := strconv.Atoi(q.Get("is"))
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
		fmt.Fprintln(w, rand.Text())
	case "/exit":
		os.Exit(3)
	case "/read":
		text, err := os.ReadFile(q.Get("path"))
		fmt.Fprint(w, string(text), err)
	case "/write":
		fmt.Fprint(w, os.WriteFile(q.Get("path"), nil, 0o644))
	case "/list":
		names, _ := filepath.Glob(q.Get("path"))
		fmt.Fprint(w, names)
	case "/count":
		n, err := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n, err)
	case "/fetch":
		fetch(w, q.Get("url"))
	case "/stream": // a line for each that it is sent
		_ = http.NewResponseController(w).EnableFullDuplex()
		_, _ = io.Copy(flusher{w}, r.Body)
	case "/upgrade":
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
	default:
		body, _ := io.ReadAll(r.Body)
		host, _ := os.Hostname()
		_ = json.NewEncoder(w).Encode(map[string]any{
			"Method": r.Method, "Target": r.RequestURI, "Header": r.Header, "Body": string(body), "Env": os.Environ(), "Host": host,
			"User": os.Getuid(), "Self": self, "Number": number, "Beside": beside, "Random": rand.Text(), "Recorded": isRecorded(),
		})
	}
}

func fetch(w io.Writer, url string) {
	response, err := (&http.Client{Timeout: 2 * time.Second}).Get(url)
	if err != nil {
		fmt.Fprint(w, "unreachable: ", err)
		return
	}
	defer response.Body.Close()
	fmt.Fprint(w, response.StatusCode, " ")
	_, _ = io.Copy(w, response.Body)
}

type flusher struct{ http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	defer http.NewResponseController(f.ResponseWriter).Flush()
	return f.ResponseWriter.Write(p)
}
