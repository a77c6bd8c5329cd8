//go:build linux && amd64

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
)

// A bareRoot is a file system with nothing but reprise, and a folder that Nobody owns.
type bareRoot struct {
	t   *testing.T
	dir string
}

func newBareRoot(t *testing.T) bareRoot {
	e2etest.NeedRoot(t)
	b := bareRoot{t, e2etest.Dir(t)}
	install(t, e2etest.Binary(t), b.dir)
	must(t, os.Mkdir(filepath.Join(b.dir, "proc"), 0o755))
	must(t, os.Mkdir(filepath.Join(b.dir, "home"), 0o700))
	must(t, os.Chown(filepath.Join(b.dir, "home"), e2etest.Nobody, e2etest.Nobody))
	if r := b.run(true, "--help"); r.Status != 0 {
		e2etest.Lacks(t, "the right to make namespaces: "+r.Stderr)
	}
	return b
}

// run runs reprise there as Nobody, with no network. The mount ends with the process.
func (b bareRoot) run(withProc bool, args ...string) e2etest.Result {
	b.t.Helper()
	words := []string{e2etest.Need(b.t, "unshare"), "--net", "--root", b.dir, fmt.Sprint("--setuid=", e2etest.Nobody), fmt.Sprint("--setgid=", e2etest.Nobody)}
	if withProc {
		words = append(words, "--pid", "--fork", "--mount-proc")
	}
	return e2etest.Command{Args: append(append(words, "/reprise"), args...), Env: []string{"REPRISE_HOME=/home"}}.Run(b.t)
}

func TestExportReplaysInABareRoot(t *testing.T) {
	t.Parallel()
	b, s := newBareRoot(t), startCallsFixture(t)
	first := s.mustCall("/", "first")
	s.mustCall("/", "second")
	body := s.mustCall("/chunked", "third")
	s.mustCall("/", "fourth")
	s.stop()

	file, id := filepath.Join(b.dir, "call.reprise"), s.row("third").ID
	r := s.reprise("export", "first", "-o", file)
	if checkResponse(t, r, "", "secrets", "not encrypted"); strings.Contains(r.Stderr, "other callers") {
		t.Errorf("the first call: %v", r)
	}
	checkResponse(t, s.reprise("replay", file), first)
	checkResponse(t, s.reprise("export", id, "-o", file), "", "other callers' data", "2 other calls")
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 {
		t.Errorf("the file is %v, %v", info, err)
	}
	must(t, os.Chown(file, e2etest.Nobody, e2etest.Nobody))
	must(t, os.RemoveAll(s.home))

	checkResponse(t, b.run(true, "replay", "/call.reprise"), body, "serving third", id)
	checkRefusal(t, b.run(false, "replay", "/call.reprise"), "needs /proc")
	checkResponse(t, b.run(false, "import", "call.reprise"), id+"\n")
	checkResponse(t, b.run(false, "import", "call.reprise"), id+"\n", "already")
	checkResponse(t, b.run(true, "replay", id), body)
	if r := b.run(false, "ls", "--json", "--recordings"); strings.Count(r.Stdout, "\n") != 1 {
		t.Errorf("the recordings: %v", r)
	}
	for _, args := range [][]string{{"show", "/call.reprise"}, {"show", id}, {"ls", id}} {
		if r := b.run(true, args...); r.Status != 0 || !strings.Contains(r.Stdout, "/chunked") {
			t.Errorf("%q: %v", args, r)
		}
	}
	if r := b.run(false, "verify"); r.Status != 0 {
		t.Errorf("verify: %v", r)
	}
	checkResponse(t, b.run(true, "export", id, "-o", "/home/again"), "", "2 other calls")
}

func TestExportRefusals(t *testing.T) {
	t.Parallel()
	s, dir := callServer{t: t, home: e2etest.Dir(t)}, e2etest.Dir(t)
	notes := filepath.Join(dir, "notes")
	must(t, os.WriteFile(notes, []byte("precious"), 0o600))
	checkRefusal(t, s.reprise("export", "call"), "-o")
	checkRefusal(t, s.reprise("export", "call", "-o", notes), "exists")
	checkRefusal(t, s.reprise("export", "../../recording/testdata/format1", "-o", dir+"/call"), "whole recording")
	checkRefusal(t, s.reprise("import", notes), "reprise export")
	checkRefusal(t, s.reprise("import", dir), "not a file")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 || readFile(t, notes) != "precious" {
		t.Errorf("the folder has %v, %v", entries, err)
	}
}

func TestCopiesOutliveObjectsAndRetention(t *testing.T) {
	t.Parallel()
	s3, content := s3test.New(t, s3test.Options{}), make([]byte, 3<<20)
	_, _ = rand.Read(content)
	must(t, s3.MakeBucket("data", true))
	object, err := s3.Client.PutObject(t.Context(), "data", "in", bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	must(t, err)
	s := startCallServer(t, append(s3.SDKEnv(s3.User), "S3_ENDPOINT="+s3.Endpoint), e2etest.Go(t, e2etest.Root(t)+"/functions/uploader/go"))
	body := s.mustCall("/copy?bucket=data&key=in&to=out", "pinned")
	s.mustCall("/read?bucket=data&key=in", "plain")
	s.stop()

	file := filepath.Join(e2etest.Dir(t), "call")
	checkResponse(t, s.reprise("export", "pinned", "-o", file), "")
	for _, wantAdded := range []bool{true, false} {
		var got struct{ Pinned, Added bool }
		if r := s.reprise("pin", "pinned", "--json"); json.Unmarshal([]byte(r.Stdout), &got) != nil || !got.Pinned || got.Added != wantAdded {
			t.Fatalf("pin: %v", r)
		}
	}
	must(t, s3.Client.RemoveObject(t.Context(), "data", "in", minio.RemoveObjectOptions{VersionID: object.VersionID}))
	checkRefusal(t, s.reprise("replay", "plain"), object.VersionID)
	checkRefusal(t, s.reprise("export", "plain", "-o", file), object.VersionID)
	s3.Stop()
	checkResponse(t, s.reprise("replay", file), body)
	if r := s.reprise("gc", "--max-size", "1MiB", "--max-age", "1ms", "--keep-failures", "1ms"); r.Status != 0 {
		t.Fatalf("gc: %v", r)
	}
	checkRefusal(t, s.reprise("replay", "plain"), "expired")
	checkResponse(t, s.reprise("replay", "pinned"), body)
}
