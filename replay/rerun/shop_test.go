//go:build linux && amd64

package rerun

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
)

// goProgram builds a fixture's package with another text for its main.go.
func goProgram(t *testing.T, folder, text string) string {
	original, err := filepath.Abs(filepath.Join("testdata", folder, "main.go"))
	must(t, err)
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {original: text}})
	path := filepath.Join(e2etest.Dir(t), "overlay.json")
	must(t, os.WriteFile(path, overlay, 0o644))
	return e2etest.Go(t, filepath.Dir(original), "-overlay="+path)
}

func versionsIn(t *testing.T, store *s3test.Server, bucket string) map[string]bool {
	versions := map[string]bool{}
	for object := range store.Client.ListObjects(t.Context(), bucket, minio.ListObjectsOptions{Recursive: true, WithVersions: true}) {
		must(t, object.Err)
		versions[object.Key+" "+object.VersionID] = true
	}
	return versions
}

func TestFixOfABugThatDependsOnEverything(t *testing.T) {
	const fault, fix = "rate) % 4", "rate) % 4 % 3"
	for _, c := range []struct {
		name, file string
		version    uint16
		command    func(t *testing.T, file string) []string
	}{
		{"python", "shop.py", tls.VersionTLS12, func(t *testing.T, file string) []string { return []string{e2etest.Need(t, e2etest.Python), file} }},
		{"node", "shop.js", tls.VersionTLS13, func(t *testing.T, file string) []string { return []string{e2etest.Need(t, "node"), file} }},
		{"go", "shop/main.go", tls.VersionTLS13, func(t *testing.T, file string) []string { return []string{goProgram(t, "shop", file)} }},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			store := s3test.New(t, s3test.Options{})
			must(t, store.MakeBucket("shop", true))
			put := func(prices string) {
				_, err := store.Client.PutObject(t.Context(), "shop", "prices.json", strings.NewReader(prices), int64(len(prices)), minio.PutObjectOptions{})
				must(t, err)
			}
			put("[3, 5, 7]")
			upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, `{"rate": %d}`, 2+rand.IntN(1000))
			}))
			upstream.EnableHTTP2, upstream.TLS = true, &tls.Config{MaxVersion: c.version, NextProtos: []string{"h2", "http/1.1"}}
			s := newSite(t, append(store.SDKEnv(store.User), startTLS(t, upstream)...)...)
			s.Env = append(s.Env, "S3_ENDPOINT="+store.Endpoint, "NODE_PATH="+filepath.Join(e2etest.Root(t), ".tools/aws-sdk/node_modules"))
			old := c.command(t, s.patched(c.file))

			shop, failed, passed := s.record(old...), []string{}, []string{}
			for i := 0; len(failed) < 2 || len(passed) < 3; i++ {
				if status, answer := shop.call(callID(i), "/order", ""); status == http.StatusOK {
					passed = append(passed, callID(i))
				} else if failed = append(failed, callID(i)); len(failed) > 40 {
					t.Fatal(answer)
				}
			}
			shop.stop()
			upstream.Close()
			put("[1, 1, 1, 1]")
			before := versionsIn(t, store, "shop")

			check := func(all results, ifFailed, ifPassed Verdict, texts ...string) {
				t.Helper()
				for _, id := range failed {
					all.want(t, id, ifFailed)
				}
				for _, id := range passed {
					all.want(t, id, ifPassed, texts...)
				}
			}
			all, fixed := []string{"--function", "f", "--"}, c.command(t, s.patched(c.file, fault, fix))
			check(s.rerun(1, append(all, old...)...), StillFailing, Same, "/shop/receipts/")
			check(s.rerun(0, append(all, fixed...)...), Fixed, Same)
			check(s.rerun(1, append(all, c.command(t, s.patched(c.file, fault, fix, " * rate", " * rate * 2"))...)...), Fixed, Changed, `"in": "response"`, `"in": "PUT `, "$.total")

			// Alone, and from a file, a call has neither the start of its process nor that of its connections.
			failed, passed = failed[len(failed)-1:], passed[len(passed)-1:]
			must(t, os.Mkdir(filepath.Join(s.Dir, "calls"), 0o755))
			for _, id := range append(failed, passed...) {
				s.run("export", id, "-o", "calls/"+id+".reprise")
			}
			if after := versionsIn(t, store, "shop"); !maps.Equal(before, after) {
				t.Errorf("the bucket had %v, and has %v", before, after)
			}
			store.Stop()
			s.Env = []string{"REPRISE_HOME=" + filepath.Join(e2etest.Dir(t), "empty"), s.Env[len(s.Env)-1]}
			check(s.rerun(1, append([]string{"./calls", "--"}, old...)...), StillFailing, Same)
			check(s.rerun(0, append([]string{"./calls", "--"}, fixed...)...), Fixed, Same)
		})
	}
}
