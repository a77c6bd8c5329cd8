// This server reads and writes S3 objects with minio-go, for tests and benchmarks. See ../README.md.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

type reply struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// summarize takes the results of whatever opened the stream.
func summarize(stream io.ReadCloser, err error) (reply, error) {
	if err != nil {
		return reply{}, err
	}
	defer stream.Close()
	digest := sha256.New()
	size, err := io.Copy(digest, stream)
	return reply{size, hex.EncodeToString(digest.Sum(nil))}, err
}

type uploader struct{ s3 *minio.Client }

func (u uploader) read(ctx context.Context, q url.Values) (reply, error) {
	return summarize(u.s3.GetObject(ctx, q.Get("bucket"), q.Get("key"), minio.GetObjectOptions{}))
}

func (u uploader) readRange(ctx context.Context, q url.Values) (reply, error) {
	var options minio.GetObjectOptions
	options.Set("Range", "bytes="+q.Get("first")+"-"+q.Get("last"))
	return summarize(u.s3.GetObject(ctx, q.Get("bucket"), q.Get("key"), options))
}

func (u uploader) readPresigned(ctx context.Context, q url.Values) (reply, error) {
	presigned, err := u.s3.PresignedGetObject(ctx, q.Get("bucket"), q.Get("key"), time.Minute, nil)
	if err != nil {
		return reply{}, err
	}
	response, err := http.Get(presigned.String())
	if err != nil {
		return reply{}, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return reply{}, fmt.Errorf("the store answered %s", response.Status)
	}
	return summarize(response.Body, nil)
}

func (u uploader) copy(ctx context.Context, q url.Values) (reply, error) {
	folder, err := os.MkdirTemp("", "uploader-")
	if err != nil {
		return reply{}, err
	}
	defer os.RemoveAll(folder)
	path := filepath.Join(folder, "object")
	if err := u.s3.FGetObject(ctx, q.Get("bucket"), q.Get("key"), path, minio.GetObjectOptions{}); err != nil {
		return reply{}, err
	}
	if _, err := u.s3.FPutObject(ctx, q.Get("bucket"), q.Get("to"), path, minio.PutObjectOptions{}); err != nil {
		return reply{}, err
	}
	return summarize(os.Open(path))
}

type route func(context.Context, url.Values) (reply, error)

func (answer route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	var body any
	body, err := answer(r.Context(), r.URL.Query())
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		body = map[string]string{"error": err.Error()}
	}
	_ = json.NewEncoder(w).Encode(body) // a client that has left needs no answer
}

func connect() (*minio.Client, error) {
	endpoint, err := url.Parse(os.Getenv("S3_ENDPOINT"))
	if err != nil {
		return nil, err
	}
	lookup := minio.BucketLookupPath
	if os.Getenv("S3_ADDRESSING") == "virtual" {
		lookup = minio.BucketLookupDNS
	}
	return minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewEnvAWS(), Region: cmp.Or(os.Getenv("AWS_REGION"), "us-east-1"),
		Secure: endpoint.Scheme == "https", BucketLookup: lookup,
	})
}

func main() {
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)

	s3, err := connect()
	if err != nil {
		log.Fatal("S3_ENDPOINT: ", err)
	}
	u := uploader{s3}
	http.Handle("POST /read", route(u.read))
	http.Handle("POST /range", route(u.readRange))
	http.Handle("POST /presigned", route(u.readPresigned))
	http.Handle("POST /copy", route(u.copy))

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	go func() { log.Fatal(http.Serve(listener, nil)) }()
	<-terminated
}
