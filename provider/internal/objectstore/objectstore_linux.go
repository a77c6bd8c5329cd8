// Package objectstore is the platform's own S3 server, which is versitygw over a folder.
//
// Each namespace has a versioned bucket, and credentials that reach no other's. They are derived from one
// secret, so there is no account to keep. The port is chosen once and kept, since recordings name it.
package objectstore

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/reprise-faas/reprise/provider/internal/durable"
)

const (
	region        = "us-east-1"
	accountPrefix = "namespace-"
	startPatience = 30 * time.Second
)

// settings is the file that the server and its owner share.
type settings struct {
	durable.Versioned
	Port   int    `json:"port"`
	Secret string `json:"secret"`
}

func settingsPath(dir string) string { return filepath.Join(dir, "server.json") }

func (s settings) address() string { return "127.0.0.1:" + strconv.Itoa(s.Port) }

func (s settings) secretOf(account string) string {
	mac := hmac.New(sha256.New, []byte(s.Secret))
	mac.Write([]byte(account))
	return hex.EncodeToString(mac.Sum(nil))[:40]
}

// A Server is safe for concurrent use.
type Server struct {
	settings
	dir     string
	stop    context.CancelFunc
	stopped chan struct{}

	mu       sync.Mutex
	prepared map[string]bool // by namespace
}

// Start returns once the server listens. With port 0 it takes that of the last run, or a free one.
func Start(dir string, port int, log *slog.Logger) (_ *Server, err error) {
	s := &Server{dir: dir, stopped: make(chan struct{}), prepared: map[string]bool{}}
	if s.settings, err = loadSettings(dir, port); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	failures := make(chan error, 1)
	go func() {
		defer close(s.stopped)
		for ctx.Err() == nil {
			if err := s.run(ctx); ctx.Err() == nil {
				select {
				case failures <- err:
				default:
				}
				log.Warn("the S3 server has ended, and is started again", "error", err)
				time.Sleep(time.Second)
			}
		}
	}()
	for began := time.Now(); len(failures) == 0 && time.Since(began) < startPatience; time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", s.address()); err == nil {
			return s, conn.Close()
		}
	}
	s.Stop()
	close(failures)
	return nil, fmt.Errorf("the S3 server does not start: %w", cmp.Or(<-failures, os.ErrDeadlineExceeded))
}

func loadSettings(dir string, port int) (s settings, err error) {
	if err := durable.ReadJSON(settingsPath(dir), &s); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	s = settings{durable.Versioned{Format: durable.Format}, cmp.Or(port, s.Port), cmp.Or(s.Secret, rand.Text())}
	for fixed, attempts := s.Port != 0, 0; ; attempts++ {
		if !fixed {
			s.Port = 20000 + mathrand.IntN(10000) // below those that the kernel hands out
		}
		l, err := net.Listen("tcp", s.address())
		if err == nil {
			return s, cmp.Or(l.Close(), durable.WriteJSON(settingsPath(dir), s))
		} else if fixed || attempts == 100 {
			return s, fmt.Errorf("the S3 server cannot have its port: %w; free it, or choose another with --s3-port", err)
		}
	}
}

func (s *Server) run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", Word, s.dir)
	var complaint lastWrite
	cmd.Args[0], cmd.Stderr, cmd.SysProcAttr = os.Args[0], &complaint, &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	return fmt.Errorf("%w: %s", cmp.Or(cmd.Run(), io.EOF), complaint)
}

type lastWrite string

func (l *lastWrite) Write(p []byte) (int, error) {
	*l = lastWrite(strings.TrimSpace(string(p)))
	return len(p), nil
}

// Stop ends the server.
func (s *Server) Stop() {
	s.stop()
	<-s.stopped
}

// Address returns HOST:PORT, which is on loopback.
func (s *Server) Address() string { return s.address() }

// VariablesFile returns the file that has a namespace's variables, for a shell.
func (s *Server) VariablesFile(namespace string) string {
	return filepath.Join(s.dir, namespace+".env")
}

// bucketOf returns the namespace's own name, unless that is too short for a bucket. No namespace has a dot.
func bucketOf(namespace string) string {
	if len(namespace) < 3 {
		return namespace + ".bucket"
	}
	return namespace
}

// Variables makes a namespace's bucket, if need be, and returns what a client needs to use it.
func (s *Server) Variables(ctx context.Context, namespace string) ([]string, error) {
	account, bucket := accountPrefix+namespace, bucketOf(namespace)
	variables := []string{
		"AWS_ENDPOINT_URL=http://" + s.address(), "AWS_REGION=" + region, "AWS_DEFAULT_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + account, "AWS_SECRET_ACCESS_KEY=" + s.secretOf(account), "REPRISE_BUCKET=" + bucket,
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.prepared[namespace] {
		return variables, nil
	}
	client, err := minio.New(s.address(), &minio.Options{Creds: credentials.NewStaticV4(account, s.secretOf(account), ""), Region: region})
	if err != nil {
		return nil, err
	}
	if err = client.MakeBucket(ctx, bucket, minio.MakeBucketOptions{}); err == nil || minio.ToErrorResponse(err).Code == "BucketAlreadyOwnedByYou" {
		err = client.EnableVersioning(ctx, bucket)
	}
	if err == nil {
		err = durable.WriteBytes(s.VariablesFile(namespace), []byte("export "+strings.Join(variables, "\nexport ")+"\n"))
	}
	if s.prepared[namespace] = err == nil; err != nil {
		return nil, fmt.Errorf("cannot make bucket %s: %w", bucket, err)
	}
	return variables, nil
}
