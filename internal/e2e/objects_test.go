//go:build linux && amd64

package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
)

const (
	bucketDomain = "s3.localhost"
	smallObject  = 4 << 20
	largeObject  = 17 << 20 // every SDK uploads it in parts
)

func uploaderCommand(t *testing.T, sdk string) []string {
	root := filepath.Join(e2etest.Root(t), "functions", "uploader")
	switch sdk {
	case "python":
		if e2etest.Cmd(e2etest.Need(t, e2etest.Python), "-c", "import botocore").Run(t).Status != 0 {
			e2etest.Lacks(t, "python3-boto3")
		}
		return []string{e2etest.Python, root + "/python/server.py"}
	case "node":
		if _, err := os.Stat(awsModules(t)); err != nil {
			e2etest.Lacks(t, "the AWS SDK for JavaScript, which deploy/setup.sh installs")
		}
		return []string{e2etest.Need(t, "node"), root + "/node/server.js"}
	}
	return []string{e2etest.Go(t, root+"/go")}
}

func awsModules(t *testing.T) string {
	return filepath.Join(e2etest.Root(t), ".tools", "aws-sdk", "node_modules")
}

// An uploader is one of functions/uploader, recorded into a store of its own.
type uploader struct {
	t       *testing.T
	s3      *s3test.Server
	store   string
	command e2etest.Command
	process *e2etest.Process
	url     string
	answers map[string]string // by call
}

func newUploader(t *testing.T, s3 *s3test.Server, sdk string, user s3test.User) *uploader {
	u := &uploader{t: t, s3: s3, store: e2etest.Dir(t), answers: map[string]string{}}
	u.command = e2etest.Command{Args: uploaderCommand(t, sdk), Env: append(s3.SDKEnv(user),
		"S3_ENDPOINT="+s3.Endpoint, "NODE_PATH="+awsModules(t), "REPRISE_STORE="+u.store)}
	return u
}

// useVirtualHosts gives the uploader a hosts file of its own, which has the bucket.
func (u *uploader) useVirtualHosts(bucket string) {
	unshare := e2etest.Need(u.t, "unshare")
	if e2etest.Cmd(unshare, "--map-root-user", "--mount", "true").Run(u.t).Status != 0 {
		e2etest.Lacks(u.t, "a mount namespace")
	}
	hosts := filepath.Join(e2etest.Dir(u.t), "hosts")
	must(u.t, os.WriteFile(hosts, fmt.Appendf(nil, "127.0.0.1 localhost %s %s.%[1]s\n", bucketDomain, bucket), 0o644))
	u.command.Launcher = []string{unshare, "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts}
	u.command.Env = append(u.command.Env, "S3_ADDRESSING=virtual", "S3_ENDPOINT="+strings.Replace(u.s3.Endpoint, "127.0.0.1", bucketDomain, 1))
}

func (u *uploader) start(flags ...string) {
	u.command.Timeout = 3 * time.Minute
	args := slices.Concat([]string{"record", "--keyframe-spacing=0"}, flags, []string{"--"}, u.command.Args)
	u.process = u.command.Reprise(u.t, args...).Start(u.t)
	u.url = serverURL(u.t, u.process.Line())
}

func (u *uploader) stop() {
	u.process.Signal(unix.SIGTERM)
	if r := u.process.Wait(); r.Status != 0 || strings.Contains(r.Stderr, "gap") {
		u.t.Fatal(r)
	}
}

// reprise runs with none of the function's variables.
func (u *uploader) reprise(args ...string) e2etest.Result {
	u.t.Helper()
	return e2etest.Command{Env: []string{"REPRISE_STORE=" + u.store}, Timeout: 3 * time.Minute}.Reprise(u.t, args...).Run(u.t)
}

// An object is a version that a test has written.
type object struct {
	bucket, key, version string
	data                 []byte
}

func (u *uploader) put(bucket, key string, size int) object {
	o := object{bucket: bucket, key: key, data: make([]byte, size)}
	rand.Read(o.data)
	info, err := u.s3.Client.PutObject(u.t.Context(), bucket, key, bytes.NewReader(o.data), int64(size), minio.PutObjectOptions{DisableContentSha256: true})
	must(u.t, err)
	o.version = info.VersionID
	return o
}

// call requires an answer with the digest of want.
func (u *uploader) call(id, route string, o object, want []byte) {
	u.t.Helper()
	query := url.Values{"bucket": {o.bucket}, "key": {o.key}, "to": {o.key + ".copy"}, "first": {"1000"}, "last": {fmt.Sprint(999 + len(want))}}
	request, err := http.NewRequest("POST", u.url+route+"?"+query.Encode(), nil)
	must(u.t, err)
	request.Header.Set("X-Call-Id", id)
	response, err := http.DefaultClient.Do(request)
	must(u.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if u.answers[id] = string(answer); !strings.Contains(u.answers[id], fmt.Sprintf("%x", sha256.Sum256(want))) {
		u.t.Fatalf("%s is answered with %s, %v", id, answer, err)
	}
}

func (u *uploader) wantReplay(id string) {
	u.t.Helper()
	if r := u.reprise("replay", id); r.Status != 0 || r.Stdout != u.answers[id] {
		u.t.Errorf("%s was answered with %s, and replays as %v", id, u.answers[id], r)
	}
}

func (u *uploader) uses(id string, kind recording.MomentKind) (uses []recording.ObjectUse) {
	u.t.Helper()
	type report struct{ Timeline []recording.Moment }
	for _, m := range decodeLines[report](u.t, u.reprise("show", "--json", "--no-replay", id))[0].Timeline {
		if m.Kind == kind {
			uses = append(uses, *m.Object)
		}
	}
	return uses
}

// wantReferences requires the call's reads to be references to a part of o, each byte once.
func (u *uploader) wantReferences(id string, o object, offset, size int64) {
	u.t.Helper()
	reads := u.uses(id, recording.MomentObjectRead)
	slices.SortFunc(reads, func(a, b recording.ObjectUse) int { return int(a.Offset - b.Offset) })
	end := offset
	for _, read := range reads {
		if read != (recording.ObjectUse{Bucket: o.bucket, Key: o.key, Version: o.version, Offset: end, Size: read.Size}) {
			u.t.Errorf("%s has read %+v, not version %s from %d", id, read, o.version, end)
		}
		end += read.Size
	}
	if end != offset+size {
		u.t.Errorf("%s has read %+v, not %d bytes", id, reads, size)
	}
}

// warmUp returns when the function's files are stored, and the store has confirmed that versions can be read.
func (u *uploader) warmUp(o object) {
	attempt := 0
	await(u.t, "a read that is a reference", func() bool {
		attempt++
		id := fmt.Sprint("warm-", attempt)
		u.call(id, "/read", o, o.data)
		await(u.t, "the call's end", func() bool {
			return strings.Contains(u.reprise("show", "--json", "--no-replay", id).Stdout, `"outcome":"ok"`)
		})
		return u.uses(id, recording.MomentObjectRead)[0].Copied == ""
	})
}

func TestObjectsAreReferredTo(t *testing.T) {
	t.Parallel()
	plain, secure := s3test.New(t, s3test.Options{Domain: bucketDomain}), s3test.New(t, s3test.Options{TLS: true})
	for _, sdk := range []string{"python", "node", "go"} {
		for _, way := range []string{"path", "virtual", "endpoint"} {
			t.Run(sdk+"/"+way, func(t *testing.T) {
				t.Parallel()
				s3, bucket, flags := plain, sdk+"-"+way, []string{}
				if way == "endpoint" {
					s3, flags = secure, []string{"--s3-endpoint", secure.Endpoint}
				}
				must(t, s3.MakeBucket(bucket, true))
				u := newUploader(t, s3, sdk, s3.User)
				if way == "virtual" {
					u.useVirtualHosts(bucket)
				}
				u.start(flags...)
				checkObjectReferences(t, u, bucket)
			})
		}
	}
}

func checkObjectReferences(t *testing.T, u *uploader, bucket string) {
	small, large := u.put(bucket, "in/a b+é%~(1)", smallObject), u.put(bucket, "in/large", largeObject)
	u.warmUp(u.put(bucket, "in/tiny", 10))
	before := folderSize(t, u.store)
	u.call("whole", "/read", small, small.data)
	u.call("ranged", "/range", small, small.data[1000:smallObject-1000])
	u.call("presigned", "/presigned", small, small.data)
	u.call("copy", "/copy", large, large.data)
	u.stop()
	grown := folderSize(t, u.store) - before
	if t.Logf("the store has grown by %d bytes", grown); grown > smallObject {
		t.Error("that is as much as one of the objects")
	}

	u.wantReferences("whole", small, 0, smallObject)
	u.wantReferences("ranged", small, 1000, smallObject-2000)
	u.wantReferences("presigned", small, 0, smallObject)
	u.wantReferences("copy", large, 0, largeObject)
	made, err := u.s3.Client.StatObject(t.Context(), bucket, large.key+".copy", minio.StatObjectOptions{})
	must(t, err)
	want := []recording.ObjectUse{{Bucket: bucket, Key: made.Key, Version: made.VersionID, Size: largeObject}}
	if got := u.uses("copy", recording.MomentObjectWrite); !slices.Equal(got, want) || !strings.Contains(made.ETag, "-") {
		t.Errorf("the copy has ETag %s and writes %+v, want %+v in parts", made.ETag, got, want)
	}

	u.put(bucket, small.key, 1)
	u.put(bucket, large.key, 1)
	u.wantReplay("copy") // there is no keyframe, so this verifies the calls before it too
}

func TestObjectsAreCopiedIfNeedBe(t *testing.T) {
	t.Parallel()
	s3 := s3test.New(t, s3test.Options{})
	u := newUploader(t, s3, "go", s3.Reader)
	u.start()
	reasons := map[string]string{"unversioned": "enable versioning", "denied": "s3:GetObjectVersion"}
	for bucket := range reasons {
		must(t, s3.MakeBucket(bucket, bucket == "denied"))
		must(t, s3.AllowReader(bucket))
		o := u.put(bucket, "key", 1<<20)
		u.call(bucket, "/read", o, o.data)
	}
	u.stop()
	s3.Stop()
	for bucket, reason := range reasons {
		reads := u.uses(bucket, recording.MomentObjectRead)
		if len(reads) != 1 || !strings.Contains(reads[0].Copied, reason) && !strings.Contains(reads[0].Copied, "not yet confirmed") {
			t.Errorf("%s has read %+v", bucket, reads)
		}
		u.wantReplay(bucket)
	}
	if r := u.reprise("doctor"); r.Status != 0 || !strings.Contains(r.Stdout, "warning  bucket unversioned") {
		t.Error(r)
	}
}

func TestObjectsInTLSAreCopied(t *testing.T) {
	t.Parallel()
	for _, sdk := range []string{"python", "node", "go"} {
		t.Run(sdk, func(t *testing.T) {
			t.Parallel()
			s3 := s3test.New(t, s3test.Options{TLS: true})
			must(t, s3.MakeBucket("data", true))
			u := newUploader(t, s3, sdk, s3.User)
			u.start()
			o := u.put("data", "key", 1<<20)
			u.call("copy", "/copy", o, o.data)
			u.stop()
			s3.Stop()
			u.wantReplay("copy")
		})
	}
}

func TestObjectIsDeleted(t *testing.T) {
	t.Parallel()
	s3 := s3test.New(t, s3test.Options{})
	must(t, s3.MakeBucket("data", true))
	u := newUploader(t, s3, "go", s3.User)
	u.start()
	u.warmUp(u.put("data", "in/tiny", 10))
	o := u.put("data", "in/report.csv", 1<<20)
	u.call("pinned", "/read", o, o.data)
	u.call("lost", "/read", o, o.data)
	u.stop()

	file := filepath.Join(e2etest.Dir(t), "call")
	for _, args := range [][]string{{"pin", "pinned"}, {"export", "lost", "-o", file}} {
		if r := u.reprise(args...); r.Status != 0 {
			t.Fatal(r)
		}
	}
	if r := u.reprise("doctor"); !strings.Contains(r.Stdout, "ok       bucket data at "+s3.Address) {
		t.Error(r)
	}
	must(t, s3.Client.RemoveObject(t.Context(), o.bucket, o.key, minio.RemoveObjectOptions{VersionID: o.version}))
	r := u.reprise("replay", "lost")
	if r.Status != 125 || !strings.Contains(r.Stderr, "version "+o.version+" of in/report.csv in bucket data has been deleted") {
		t.Error(r)
	}
	s3.Stop()
	u.wantReplay("pinned")
	u.answers[file] = u.answers["lost"]
	u.wantReplay(file)
}

func TestObjectEndpointSurvivesTheSupervisor(t *testing.T) {
	t.Parallel()
	s3 := s3test.New(t, s3test.Options{TLS: true})
	must(t, s3.MakeBucket("data", true))
	u := newUploader(t, s3, "go", s3.User)
	u.start("--s3-endpoint", s3.Endpoint)
	o := u.put("data", "key", 1000)
	u.warmUp(o)
	helpers := children(t, u.process.Pid())
	u.process.Signal(unix.SIGKILL)
	u.call("orphaned", "/read", o, o.data)
	await(t, "a reference by the heir", func() bool {
		u.call("inherited", "/read", o, o.data)
		r := u.reprise("show", "--json", "inherited")
		return strings.Contains(r.Stdout, `"replayed":true`) && strings.Contains(r.Stdout, o.version) && !strings.Contains(r.Stdout, `"copied"`)
	})
	must(t, unix.Kill(-u.process.Pid(), unix.SIGTERM)) // of its group, only the guest is left
	for _, pid := range helpers {
		await(t, "the helpers' end", func() bool {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			return len(command) == 0
		})
	}
}
