//go:build linux && amd64

package e2estore

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/replay/service"
)

// patience bounds every wait. It is no claim about speed.
const patience = time.Minute

func TestMain(m *testing.M) {
	if ran, _ := service.RunWorker(); !ran {
		e2etest.Main(m)
	}
}

// A site is one machine's data folder and settings.
type site struct {
	*testing.T
	home     string
	env      []string
	launcher []string
	disk     string // the way into a small file system, if home is on one

	s3     *s3test.Server // nil if the store is a folder
	stored string         // the folder in which the store's files lie, also for a bucket
}

func newSite(t *testing.T) *site { return siteIn(t, e2etest.Dir(t)) }

func siteIn(t *testing.T, dir string) *site {
	home := filepath.Join(dir, "home")
	return &site{T: t, home: home, stored: filepath.Join(home, "store"), env: []string{
		"REPRISE_HOME=" + home, "REPRISE_STORE=", "REPRISE_NAMESPACE=", "REPRISE_KEYS=", "REPRISE_KEYS_COMMAND=",
		"AWS_EC2_METADATA_DISABLED=true", "PYTHONDONTWRITEBYTECODE=1",
	}}
}

const bucket = "recordings"

// withBucket starts an S3 server, and makes a bucket there the site's store.
func (s *site) withBucket() *site {
	dir := e2etest.Dir(s)
	var err error
	s.s3, err = s3test.Start(dir, s3test.Options{})
	must(s, err)
	s.Cleanup(s.s3.Stop)
	must(s, s.s3.MakeBucket(bucket, false))
	s.stored = filepath.Join(dir, "data", bucket)
	return s.with(append(s.s3.StoreEnv(), "REPRISE_STORE="+s.s3.Location(bucket, ""))...)
}

// with returns the same site with more variables.
func (s *site) with(variables ...string) *site {
	changed := *s
	changed.env = slices.Concat(s.env, variables)
	return &changed
}

// elsewhere returns another machine that has only the store and the keys.
func (s *site) elsewhere() *site {
	other := s.with("REPRISE_KEYS=" + s.keysFile())
	other.home = filepath.Join(e2etest.Dir(s), "home")
	if s.s3 == nil {
		other = other.with("REPRISE_STORE=" + s.stored)
	}
	return other.with("REPRISE_HOME=" + other.home)
}

func (s *site) keysFile() string { return filepath.Join(s.home, "keys", "default.keys") }

// inBothStores runs a test with a folder as the store, and with a bucket.
func inBothStores(t *testing.T, newSite func(*testing.T) *site, test func(*site)) {
	t.Run("folder", func(t *testing.T) {
		t.Parallel()
		test(newSite(t))
	})
	t.Run("bucket", func(t *testing.T) {
		t.Parallel()
		test(newSite(t).withBucket())
	})
}

func (s *site) command(args ...string) e2etest.Command {
	return e2etest.Command{Env: s.env, Launcher: s.launcher, Timeout: 2 * patience}.Reprise(s, args...)
}

// try runs reprise, which may fail.
func (s *site) try(args ...string) e2etest.Result {
	s.Helper()
	return s.command(args...).Run(s)
}

// run runs reprise, which must succeed, and returns its stdout.
func (s *site) run(args ...string) string {
	s.Helper()
	r := s.try(args...)
	if r.Status != 0 {
		s.Fatalf("reprise %s: %v", strings.Join(args, " "), r)
	}
	return r.Stdout
}

// refuses requires that reprise fails, and that it says these words.
func (s *site) refuses(args []string, words ...string) {
	s.Helper()
	r := s.try(args...)
	if r.Status != 125 || r.Stdout != "" || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(r.Stderr, w) }) {
		s.Errorf("reprise %s should fail and say %q: %v", strings.Join(args, " "), words, r)
	}
}

func (s *site) verify() {
	s.Helper()
	s.run("verify")
}

// A row is a line of "ls --json".
type row struct {
	ID, CallID, Traceparent, Function string
	Method, Path                      string
	Started                           time.Time
	Status                            int
	Outcome, Detail, Missing          string
	Recording                         string
	Recorded                          bool
}

// A gap is a line of "ls --gaps --json".
type gap struct {
	From, Until time.Time
	Reason      string
}

func (s *site) ls(flags ...string) []row {
	s.Helper()
	return decodeLines[row](s, s.run(append([]string{"ls", "--json", "--limit=0"}, flags...)...))
}

func (s *site) gaps() []gap {
	s.Helper()
	return decodeLines[gap](s, s.run("ls", "--gaps", "--json", "--limit=0"))
}

func decodeLines[T any](t testing.TB, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		values = append(values, value)
	}
	return values
}

// awaitRow waits until a call is listed with an outcome.
func (s *site) awaitRow(callID, outcome string) (found row) {
	s.Helper()
	await(s, callID+" to be listed as "+outcome, func() bool {
		found = byCallID(s.ls())[callID]
		return found.Outcome == outcome
	})
	return found
}

func byCallID(rows []row) map[string]row {
	found := map[string]row{}
	for _, r := range rows {
		found[r.CallID] = r
	}
	return found
}

func await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !happened(); pause = min(2*pause, 400*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
		time.Sleep(pause)
	}
}

// filesUnder returns the regular files in a tree, in lexical order. The tree may be changing.
func filesUnder(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func sizeOf(dir string) (size int64) {
	for _, path := range filesUnder(dir) {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

// scaled returns a count for the short run, or for the long one.
func scaled(short, long int) int {
	if e2etest.Long() {
		return long
	}
	return short
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
