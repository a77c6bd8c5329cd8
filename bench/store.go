package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/s3test"
)

const storeBucket = "recordings"

// A store is a new data folder with all its defaults, or with a bucket in place of its store folder.
type store struct {
	bench  *bench
	dir    string         // holds all that the workload writes
	server *s3test.Server // nil without a bucket
}

// withStore gives each run of a workload a store of its own.
func (b *bench) withStore(run func(context.Context, *store, int) ([]row, error)) func(context.Context, int) ([]row, error) {
	return func(ctx context.Context, rounds int) ([]row, error) {
		s, err := b.newStore()
		if err != nil {
			return nil, err
		}
		defer s.close()
		return run(ctx, s, rounds)
	}
}

func (b *bench) newStore() (s *store, err error) {
	s = &store{bench: b}
	if s.dir, err = os.MkdirTemp(b.scratch, "store-"); err != nil || !b.bucket {
		return s, err
	}
	s.server, err = startBucket(filepath.Join(s.dir, "s3"), storeBucket, false)
	return s, err
}

// startBucket starts an S3 server with one bucket. It inherits the client's core.
func startBucket(dir, bucket string, versioned bool) (*s3test.Server, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	server, err := s3test.Start(dir, s3test.Options{})
	if err != nil {
		return nil, err
	}
	if err := server.MakeBucket(bucket, versioned); err != nil {
		server.Stop()
		return nil, err
	}
	return server, nil
}

func (s *store) close() {
	if s.server != nil {
		s.server.Stop()
	}
	if s.bench.keep {
		progress("kept REPRISE_HOME=%s", s.home(""))
	} else {
		os.RemoveAll(s.dir)
	}
}

// home returns the path of something in the data folder.
func (s *store) home(name string) string {
	return filepath.Join(s.dir, "home", name)
}

// command prepares a subcommand of reprise that uses the store.
func (s *store) command(ctx context.Context, where placement, args ...string) *exec.Cmd {
	cmd := s.bench.place(ctx, where, append([]string{s.bench.reprise}, args...))
	cmd.Env = append(cmd.Env, "REPRISE_HOME="+s.home(""))
	if s.server != nil {
		cmd.Env = slices.Concat(cmd.Env, s.server.StoreEnv(), []string{"REPRISE_STORE=" + s.server.Location(storeBucket, "bench")})
	}
	return cmd
}

func (s *store) record(ctx context.Context, where placement, argv []string, flags ...string) *exec.Cmd {
	return s.command(ctx, where, slices.Concat([]string{"record"}, flags, []string{"--"}, argv)...)
}

// A store gets a commit at least every five seconds.
func (*store) settleTime() time.Duration { return 6 * time.Second }

// footprint includes the spool.
func (s *store) footprint(ctx context.Context) (f footprint, err error) {
	if err := f.addFolder(s.home("spool")); err != nil {
		return f, err
	}
	if s.server == nil {
		err = f.addFolder(s.home("store"))
		return f, err
	}
	for object := range s.server.Client.ListObjectsIter(ctx, storeBucket, minio.ListObjectsOptions{Recursive: true}) {
		if object.Err != nil {
			return f, object.Err
		}
		f.add(object.Key, object.Size)
	}
	return f, nil
}
