// Package s3test runs a real S3 server, versitygw, on the loopback interface, for tests and benchmarks.
//
// The server is the command in ./gateway, which the go command builds once and keeps in its cache.
// It reads a pipe from this process, and so ends with it however that ends.
package s3test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Region is the server's.
const Region = "us-east-1"

// Options says how a server differs from the plainest.
type Options struct {
	TLS bool
	// Domain, such as "s3.localhost", has the server also take BUCKET.Domain as a bucket's host.
	// Resolving that name is up to the client.
	Domain string
}

// A User can sign requests.
type User struct{ AccessKey, SecretKey string }

// A Server is an S3 server. Stop and Restart must not run beside each other.
type Server struct {
	Address  string // 127.0.0.1:PORT
	Endpoint string // the same, as a URL
	CAFile   string // with TLS: the authority that clients must trust
	User            // may do everything
	// Reader may do nothing until AllowReader.
	Reader User
	Client *minio.Client // of User

	dir       string
	options   Options
	transport *http.Transport
	process   *exec.Cmd
	ended     chan struct{}
}

// gateway returns the server's program. It is built from where this file was compiled, as tests
// may change their working directory.
var gateway = sync.OnceValues(func() (string, error) {
	cmd := exec.Command("go", "tool", "-n", "github.com/reprise-faas/reprise/internal/s3test/gateway")
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) {
		cmd.Dir = filepath.Dir(file)
	}
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = environment, &stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("cannot build the S3 server: %w\n%s", err, &stderr)
	}
	return strings.TrimSpace(string(path)), nil
})

// environment is taken before a test can move HOME, and the build cache with it.
var environment = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true")

// Start starts a server that keeps its data in dir, which needs extended attributes.
func Start(dir string, options Options) (*Server, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &Server{
		User: User{"owner", rand.Text()}, Reader: User{"reader", rand.Text()},
		dir: dir, options: options, transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16},
	}
	scheme := "http://"
	if options.TLS {
		scheme, s.CAFile = "https://", filepath.Join(dir, authorityFile)
		roots, err := writeCertificates(dir, options.Domain)
		if err != nil {
			return nil, err
		}
		s.transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	if _, err := gateway(); err != nil {
		return nil, err
	}
	if s.Address, err = freeAddress(); err != nil {
		return nil, err
	}
	s.Endpoint = scheme + s.Address
	if s.Client, err = s.ClientOf(s.User); err != nil {
		return nil, err
	}
	return s, s.Restart()
}

// ClientOf returns a client that signs as the given user.
func (s *Server) ClientOf(u User) (*minio.Client, error) {
	return minio.New(s.Address, &minio.Options{
		Creds:  credentials.NewStaticV4(u.AccessKey, u.SecretKey, ""),
		Secure: s.options.TLS, Region: Region, Transport: s.transport, MaxRetries: 2,
	})
}

// Restart starts a stopped server again, with the same address and data.
func (s *Server) Restart() error {
	s.Stop()
	program, err := gateway()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, "-dir", s.dir, "-listen", s.Address, "-region", Region, "-domain", s.options.Domain,
		"-access", s.AccessKey, "-secret", s.SecretKey,
		"-reader-access", s.Reader.AccessKey, "-reader-secret", s.Reader.SecretKey)
	if s.options.TLS {
		cmd.Args = append(cmd.Args, "-cert", filepath.Join(s.dir, certificateFile), "-key", filepath.Join(s.dir, keyFile))
	}
	var output bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = environment, &output, &output
	if _, err := cmd.StdinPipe(); err != nil { // open until Wait
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	s.process, s.ended = cmd, ended
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	if err := s.await(); err != nil {
		s.Stop()
		return fmt.Errorf("the S3 server did not start: %w\n%s", err, &output)
	}
	return nil
}

func (s *Server) await() error {
	deadline := time.After(time.Minute)
	for {
		if conn, err := net.Dial("tcp", s.Address); err == nil {
			conn.Close()
			_, err := s.Client.ListBuckets(context.Background())
			return err
		}
		select {
		case <-s.ended:
			return errors.New("it ended")
		case <-deadline:
			return errors.New("it does not listen")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// Stop kills the server, as in an outage. Its data stays.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		<-s.ended
		s.process = nil
		s.transport.CloseIdleConnections()
	}
}
