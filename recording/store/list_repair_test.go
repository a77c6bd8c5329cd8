package store

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

func (s *listedStore) indexPath(name string) string {
	return filepath.Join(s.config.local("index"), s.config.Namespace, name)
}

// calls makes some, and returns them as they are listed.
func (s *listedServer) calls(n int) (calls []*recording.Invocation) {
	for range n {
		calls = append(calls, s.call(200))
	}
	s.flush()
	slices.Reverse(calls)
	return calls
}

func TestIndexIsMadeAgain(t *testing.T) {
	s := openListed(t, Config{})
	want := s.serve("shop", listedEpoch).calls(300)
	overwrite := func(path string, from int) error {
		data, err := os.ReadFile(path)
		copy(data[from:], bytes.Repeat([]byte{0x5a}, len(data)))
		return errors.Join(err, os.WriteFile(path, data, 0o600))
	}
	for name, harm := range map[string]func() error{
		"deleted":        func() error { return os.RemoveAll(s.indexPath("")) },
		"no database":    func() error { return os.Remove(s.indexPath("index.db")) },
		"not a database": func() error { return overwrite(s.indexPath("index.db"), 0) },
		"damaged pages":  func() error { return overwrite(s.indexPath("index.db"), 8192) },
		"cut short":      func() error { return os.Truncate(s.indexPath("index.db"), 5000) },
		"no blocks":      func() error { return os.RemoveAll(s.indexPath("blocks")) },
		"damaged block":  func() error { return overwrite(filesUnder(t, s.indexPath("blocks"))[0], 9000) },
		"another version": func() error {
			db, err := sql.Open("sqlite", s.indexPath("index.db"))
			listedCheck(t, err)
			_, err = db.Exec(`PRAGMA user_version = 999; DELETE FROM blocks`)
			return errors.Join(err, db.Close())
		},
	} {
		listedCheck(t, s.Sync(t.Context()))
		s.index.Close()
		listedCheck(t, harm())
		if got := s.list(Filter{}); !sameIDs(got, want) || len(s.remarks) > 0 {
			t.Errorf("%s: got %d calls, and %q", name, len(got), s.remarks)
		}
	}

	listedCheck(t, os.RemoveAll(s.config.Location))
	if got, left := s.list(Filter{}), filesUnder(t, s.indexPath("blocks")); len(got)+len(left) > 0 {
		t.Errorf("without the store, there are %d calls and the files %q", len(got), left)
	}
}

func TestIndexWithoutRoom(t *testing.T) {
	s := openListed(t, Config{})
	want := s.serve("shop", listedEpoch).calls(3)
	listedCheck(t, os.WriteFile(filepath.Join(s.config.Home, "index"), nil, 0o600)) // which stops root too
	if got := s.list(Filter{}); !sameIDs(got, want) {
		t.Errorf("got %+v", got)
	}
	s.wantRemark("in memory")
	listedError(t, s.Sync(t.Context()), "cannot write the index")
}

// TestIndexIsShared uses a Store for each reader, so that they meet only in the files, as processes do.
func TestIndexIsShared(t *testing.T) {
	const rounds, each = 12, 800
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	var readers sync.WaitGroup
	for range 3 {
		reader := openListed(t, Config{Home: s.config.Home})
		readers.Go(func() {
			for seen := 0; seen < rounds*each; {
				count := 0
				for _, err := range reader.List(t.Context(), Filter{}) {
					if count++; err != nil {
						t.Error(err)
						return
					}
				}
				if count < seen || count%each != 0 || len(reader.remarks) > 0 {
					t.Errorf("got %d calls after %d, and %q", count, seen, reader.remarks)
					return
				}
				seen = count
			}
		})
	}
	for range rounds {
		server.calls(each)
	}
	readers.Wait()
}

func TestListOutlivesItsBlocks(t *testing.T) {
	s := openListed(t, Config{})
	want := s.serve("shop", listedEpoch).calls(11_000)
	var got []*recording.Invocation
	for call, err := range s.List(t.Context(), Filter{}) {
		listedCheck(t, err)
		if got = append(got, call); len(got) == 10 {
			listedCheck(t, os.RemoveAll(s.indexPath("")))
		}
	}
	if !sameIDs(got, want) {
		t.Errorf("got %d calls, want %d", len(got), len(want))
	}
}

func TestIndexOnRecordingNode(t *testing.T) {
	s := openListed(t, Config{})
	full, nodeKeys := s.config.keySource().File, filepath.Join(t.TempDir(), "node.keys")
	text, err := keyring.AddNode(s.config.keySource(), "node")
	listedCheck(t, errors.Join(err, os.WriteFile(nodeKeys, text, 0o600)))
	node := openListed(t, Config{Home: s.config.Home, KeysFile: nodeKeys})
	server := node.serve("shop", listedEpoch)
	server.sink.AddInterruption(recording.Interruption{Log: 1, From: listedEpoch, Reason: "a planted reason"})
	call := server.calls(1)[0]
	listedCheck(t, node.Sync(t.Context()))
	_, err = node.Find(t.Context(), call.CallID)
	listedError(t, err, "no decryption key")

	openListed(t, Config{Home: s.config.Home, KeysFile: full}).find(call)
	for _, path := range filesUnder(t, s.config.Home) {
		data, err := os.ReadFile(path)
		listedCheck(t, err)
		for _, secret := range []string{call.CallID, call.Target, call.Traceparent, "receipt", "planted"} {
			if bytes.Contains(data, []byte(secret)) {
				t.Errorf("%s holds %q", path, secret)
			}
		}
	}
}

func TestListDuringOutage(t *testing.T) {
	bucket := s3test.New(t, s3test.Options{})
	s := openListed(t, Config{Location: bucket.Store(t, "listed", false)})
	server := s.serve("shop", listedEpoch)
	want := server.calls(2)
	listedCheck(t, s.spool.drain(t.Context(), server.id))
	listedCheck(t, s.Sync(t.Context()))

	bucket.Stop()
	want = append(server.calls(2), want...)
	if got := s.list(Filter{}); !sameIDs(got, want) {
		t.Errorf("got %d calls, want %d", len(got), len(want))
	}
	s.wantRemark("only what this machine knew")
}

// The catalog shares an object with other parts, which is too large to stay in the spool for their sake.
func TestListOfWhatWasJustUploaded(t *testing.T) {
	bucket := s3test.New(t, s3test.Options{})
	s := openListed(t, Config{Location: bucket.Store(t, "listed", false)})
	server := s.serve("shop", listedEpoch)
	noise := make([]byte, ownObject*3/4)
	for number := range uint64(2) {
		rand.Read(noise)
		listedCheck(t, server.sink.AddPack(1, 1000+number, noise))
	}
	want := server.calls(2)
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if _, err := s.far().Link(t.Context(), server.id, 1); err == nil {
			break
		} else if time.Since(began) > time.Minute {
			t.Fatal(err)
		}
	}
	_, _ = s.spool.uploadRound(t.Context())

	bucket.Stop()
	if got := s.list(Filter{}); !sameIDs(got, want) {
		t.Errorf("got %d calls, want %d", len(got), len(want))
	}
}

// A supervisor keeps the keys that it started with, while others rotate them and share its index.
func TestIndexAcrossRotation(t *testing.T) {
	old := openListed(t, Config{})
	want := old.serve("shop", listedEpoch).calls(1)
	listedCheck(t, old.Sync(t.Context()))
	before, err := os.ReadFile(old.config.keySource().File)
	listedCheck(t, err)
	_, err = keyring.Rotate(old.config.keySource())
	listedCheck(t, err)

	rotated := openListed(t, Config{Home: old.config.Home})
	server := rotated.serve("shop", listedEpoch.Add(time.Second))
	for range 20 {
		want = append(server.calls(1), want...)
	}
	listedError(t, old.Sync(t.Context()), "key")
	if got := rotated.list(Filter{}); !sameIDs(got, want) || len(rotated.remarks) > 0 {
		t.Errorf("got %d calls, and %q", len(got), rotated.remarks)
	}

	oldKeys := filepath.Join(t.TempDir(), "old.keys")
	listedCheck(t, os.WriteFile(oldKeys, before, 0o600))
	limited := openListed(t, Config{Home: old.config.Home, KeysFile: oldKeys})
	if got := limited.list(Filter{}); !sameIDs(got, want[20:]) {
		t.Errorf("the old keys alone show %d calls", len(got))
	}
	limited.wantRemark("left out (20)")
}
