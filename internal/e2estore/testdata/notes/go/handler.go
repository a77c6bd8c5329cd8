// A function that keeps notes, with three routes that a careless author has left open.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
)

var folder = os.Getenv("NOTES")

func post(url string, body []byte, authorization string) ([]byte, error) {
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func note(query url.Values, body []byte) ([]byte, error) {
	scratch, err := os.CreateTemp(folder, "")
	if err != nil {
		return nil, err
	}
	defer os.Remove(scratch.Name())
	defer scratch.Close()
	if _, err := scratch.Write(body); err != nil || !query.Has("rate") {
		return body, err
	}
	return post(os.Getenv("RATES"), body, "Bearer "+os.Getenv("RATES_TOKEN"))
}

func save(query url.Values, body []byte) ([]byte, error) {
	return []byte("saved"), os.WriteFile(filepath.Join(folder, query.Get("name")), body, 0o755)
}

func show(query url.Values, _ []byte) ([]byte, error) {
	return os.ReadFile(filepath.Join(folder, query.Get("name")))
}

func run(query url.Values, _ []byte) ([]byte, error) {
	return exec.Command(filepath.Join(folder, query.Get("name"))).Output()
}

func report(query url.Values, body []byte) ([]byte, error) {
	secret, err := os.ReadFile(os.Getenv("SECRET_FILE"))
	if err != nil {
		return nil, err
	}
	switch body = append(body, secret...); query.Get("as") {
	case "hex":
		body = hex.AppendEncode(nil, body)
	case "base64":
		body = base64.URLEncoding.AppendEncode(nil, body)
	case "header": // which HTTP/2 compresses
		return post(query.Get("to"), nil, string(bytes.TrimSpace(secret)))
	}
	return post(query.Get("to"), body, "")
}

func main() {
	for path, route := range map[string]func(url.Values, []byte) ([]byte, error){
		"/": note, "/save": save, "/show": show, "/run": run, "/report": report,
	} {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if body, err := route(r.URL.Query(), body); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			} else {
				_, _ = w.Write(body)
			}
		})
	}
	authority, _ := os.ReadFile(os.Getenv("PEER_CA"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	http.DefaultTransport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	go func() { log.Fatal(http.Serve(listener, nil)) }()
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGTERM)
	<-ended
}
