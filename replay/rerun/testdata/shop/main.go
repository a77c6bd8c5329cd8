// Shop prices an order. Whether that fails depends on the time, chance, an upstream and an object.
package main

import (
	"bytes"
	secure "crypto/rand"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func check[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var s3 = check(minio.New(strings.TrimPrefix(os.Getenv("S3_ENDPOINT"), "http://"), &minio.Options{Creds: credentials.NewEnvAWS(), Region: "us-east-1"}))

func order(w http.ResponseWriter, r *http.Request) {
	defer func() {
		if failure := recover(); failure != nil {
			http.Error(w, fmt.Sprint(failure), http.StatusInternalServerError)
		}
	}()
	now := time.Now()
	var quote struct{ Rate int }
	var prices []int
	response := check(http.Get(os.Getenv("UPSTREAM") + "/rate"))
	defer response.Body.Close()
	check(0, json.NewDecoder(response.Body).Decode(&quote))
	object := check(s3.GetObject(r.Context(), "shop", "prices.json", minio.GetObjectOptions{}))
	defer object.Close()
	check(0, json.NewDecoder(object).Decode(&prices))
	rate := quote.Rate
	tier := (int(now.UnixMilli()) + rand.IntN(100) + rate) % 4
	total := prices[tier] * rate
	id := secure.Text()
	receipt := check(json.Marshal(map[string]any{"id": id, "total": total, "at": now}))
	check(s3.PutObject(r.Context(), "shop", "receipts/"+id, bytes.NewReader(receipt), int64(len(receipt)), minio.PutObjectOptions{}))
	check(0, json.NewEncoder(w).Encode(map[string]any{"id": id, "total": total, "took": time.Since(now)}))
}

func main() {
	listener := check(net.Listen("tcp", "127.0.0.1:0"))
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(order)))
}
