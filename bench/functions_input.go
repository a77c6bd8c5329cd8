package main

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/reprise-faas/reprise/internal/faas"
)

const uploadSize = 6_700_000

func (p *platform) putObject(ctx context.Context, key string, content []byte) error {
	variable := func(name string) string { return faas.Lookup(p.s3, name) }
	client, err := minio.New(strings.TrimPrefix(variable("AWS_ENDPOINT_URL"), "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), ""), Region: variable("AWS_REGION"),
	})
	if err == nil {
		_, err = client.PutObject(ctx, variable("REPRISE_BUCKET"), key, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	}
	return err
}

func putUpload(ctx context.Context, p *platform) error {
	content := make([]byte, uploadSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return p.putObject(ctx, "upload.bin", content)
}

// putPhoto makes two megapixels with some grain, which take about as many bytes as a photograph's.
func putPhoto(ctx context.Context, p *platform) error {
	content, err := photograph(1920, 1080)
	return errors.Join(err, p.putObject(ctx, "photo.jpg", content))
}

func photograph(width, height int) ([]byte, error) {
	photo, random := image.NewRGBA(image.Rect(0, 0, width, height)), rand.New(rand.NewPCG(1, 2))
	for y := range photo.Rect.Dy() {
		for x := range photo.Rect.Dx() {
			shade := func(period float64) uint8 {
				return uint8(110 + 100*math.Sin(float64(x*y)/period) + 24*random.Float64())
			}
			photo.SetRGBA(x, y, color.RGBA{shade(9000), shade(20000), shade(70000), 255})
		}
	}
	var content bytes.Buffer
	err := jpeg.Encode(&content, photo, nil)
	return content.Bytes(), err
}

// putTexts stores the manual.
func putTexts(ctx context.Context, p *platform) error {
	paths, err := filepath.Glob("docs/*.md")
	for _, path := range paths {
		content, readErr := os.ReadFile(path)
		err = errors.Join(err, readErr, p.putObject(ctx, "texts/"+filepath.Base(path), content))
	}
	return err
}

// A website serves one file. It is renewed for each call, as a store keeps repeated bytes only once.
type website struct {
	*http.Server
	port   string
	random *rand.ChaCha8

	mu      sync.Mutex
	content []byte
}

func startWebsite() (*website, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	w := &website{port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), random: rand.NewChaCha8([32]byte{}), content: make([]byte, uploadSize)}
	w.Server = &http.Server{Handler: http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		w.mu.Lock()
		defer w.mu.Unlock()
		response.Header().Set("Content-Length", strconv.Itoa(len(w.content)))
		_, _ = response.Write(w.content)
	})}
	go func() { _ = w.Serve(listener) }()
	return w, nil
}

func (w *website) renew() (url string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _ = w.random.Read(w.content)
	return "http://127.0.0.1:" + w.port + "/upload.bin"
}
