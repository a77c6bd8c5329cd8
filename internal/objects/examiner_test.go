//go:build linux

package objects

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/reprise-faas/reprise/recording"
)

var whole minio.GetObjectOptions

func ranged(first, last int64) (o minio.GetObjectOptions) {
	must(0, o.SetRange(first, last))
	return o
}

func TestReadsBecomeReferences(t *testing.T) {
	t.Parallel()
	s, data := newServer(t), noise(3000)
	keys := []string{"plain", "a/b/c.txt", "sp ace+plus%25?&=#;,:@~*'é日本\t"}
	versions := map[string]string{}
	for _, key := range keys {
		versions[key] = put(t, s, bucket, key, data)
	}
	for name, c := range map[string]struct {
		host, variable string
		mislabelled    bool
	}{
		"path":          {host: s.Address},
		"virtual":       {host: domain, variable: "STORE=http://" + domain},
		"virtual guess": {host: domain, mislabelled: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFunction(t, s.Address, "WHATEVER="+s.SecretKey, c.variable)
			sdk := f.sdk(c.host, s.User)
			for _, key := range keys {
				presigned := must(sdk.PresignedGetObject(t.Context(), bucket, key, time.Minute, nil))
				all, part, byURL := f.read(sdk, bucket, key, whole), f.read(sdk, bucket, key, ranged(7, 7)), f.readURL(presigned.String())
				want := recording.ObjectUse{Bucket: bucket, Key: key, Version: versions[key], Offset: 7, Size: 1}
				if *part.Use != want && !c.mislabelled {
					t.Errorf("got %+v, want %+v", *part.Use, want)
				}
				if strings.Contains(all.Name, s.SecretKey) || !strings.Contains(all.Name, versions[key]) {
					t.Errorf("the name is %s", all.Name)
				}
				put(t, s, bucket, key, []byte("overwritten"))
				f.wantReference(all, data)
				f.wantReference(part, data[7:8])
				f.wantReference(byURL, data)
				versions[key] = put(t, s, bucket, key, data)
			}
			if len(f.files) > 1 && !c.mislabelled {
				t.Errorf("%d files were kept", len(f.files))
			}
		})
	}
}

func TestWhoseCredentials(t *testing.T) {
	t.Parallel()
	s, data := newServer(t), noise(100)
	must(0, s.MakeBucket("public", true))
	must(0, s.AllowReader(bucket))
	must(0, s.Client.SetBucketPolicy(t.Context(), "public", `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*",
		"Action": ["s3:GetObject", "s3:GetObjectVersion"], "Resource": "arn:aws:s3:::public/*"}]}`))
	put(t, s, bucket, "key", data)
	put(t, s, "public", "key", data)
	byReader := must(must(s.ClientOf(s.Reader)).PresignedGetObject(t.Context(), bucket, "key", time.Hour, nil)).String()
	byOwner := must(s.Client.PresignedGetObject(t.Context(), bucket, "key", time.Hour, nil)).String()

	f := newFunction(t, s.Address, s.SDKEnv(s.Reader)...)
	f.wantCopy(f.read(f.sdk(s.Address, s.Reader), bucket, "key", whole), "allow it s3:GetObjectVersion")
	f.wantCopy(f.readURL(byOwner), "not in the function's variables")

	f = newFunction(t, s.Address, s.SDKEnv(s.User)...)
	f.wantReference(f.readURL(byReader), data)

	f = newFunction(t, s.Address, "REPRISE_STORE_SECRET_KEY="+s.SecretKey)
	f.wantCopy(f.readURL(byOwner), "not in the function's variables")
	f.wantReference(f.readURL(s.Endpoint+"/public/key"), data)

	t.Run("an unknown host is not shown them", func(t *testing.T) {
		peer := front(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Header.Get("Authorization") != "" {
				t.Error("it got", r.Header)
			}
			store.ServeHTTP(w, r)
		})
		f := newFunction(t, peer, "AWS_ACCESS_KEY_ID="+s.AccessKey, "AWS_SECRET_ACCESS_KEY="+s.SecretKey)
		f.wantCopy(f.readURL(byReader), "not in the function's variables")
	})
}

func TestReadsThatAreCopied(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, name := range []string{"unversioned", "late"} {
		must(0, s.MakeBucket(name, false))
		put(t, s, name, "key", noise(10))
	}
	must(0, s.Client.EnableVersioning(t.Context(), "late"))
	put(t, s, bucket, "key", noise(10))
	put(t, s, bucket, "empty", nil)

	f := newFunction(t, s.Address, s.SDKEnv(s.User)...)
	sdk := f.sdk(s.Address, s.User)
	f.wantCopy(f.read(sdk, "unversioned", "key", whole), "enable versioning")
	f.wantCopy(f.read(sdk, "late", "key", whole), "enable versioning")
	if v := f.read(sdk, bucket, "empty", whole); v.Name != "" || v.Use.Copied != "" || v.Use.Version == "" {
		t.Errorf("an empty read gives %q, %+v", v.Name, *v.Use)
	}
	f.examiner.config.Keep = func([]byte) (string, error) { return "", errors.New("disk full") }
	f.wantCopy(f.read(sdk, bucket, "key", whole), "disk full")
	f.examiner.config.Keep = f.files.keep
	f.wantReference(f.read(sdk, bucket, "key", whole), noise(10))

	must(sdk.StatObject(t.Context(), bucket, "key", whole))
	must(sdk.GetObjectTagging(t.Context(), bucket, "key", minio.GetObjectTaggingOptions{}))
	must(sdk.ListObjectsV2(bucket, "", "", "", "", 10))
	must(0, sdk.MakeBucket(t.Context(), "another", minio.MakeBucketOptions{}))
	must(0, sdk.RemoveBucket(t.Context(), "another"))
	if len(f.verdicts) > 0 {
		t.Errorf("taken for a transfer: %+v", *f.verdicts[0].Use)
	}
}

func TestWrites(t *testing.T) {
	t.Parallel()
	s, ctx, data := newServer(t), t.Context(), noise(11<<20)
	f := newFunction(t, s.Address)
	sdk := f.sdk(s.Address, s.User)
	want := func(key string, size int) {
		t.Helper()
		latest := <-s.Client.ListObjects(ctx, bucket, minio.ListObjectsOptions{Prefix: key, WithVersions: true})
		if v := f.verdict(); !v.Writes || *v.Use != (recording.ObjectUse{Bucket: bucket, Key: key, Version: latest.VersionID, Size: int64(size)}) {
			t.Errorf("got %+v, want %d bytes as %s", *v.Use, size, latest.VersionID)
		}
	}
	must(sdk.Client.PutObject(ctx, bucket, "chunks", bytes.NewReader(data), 100000, minio.PutObjectOptions{}))
	want("chunks", 100000)
	must(sdk.Client.PutObject(ctx, bucket, "parts", bytes.NewReader(data), 11<<20, minio.PutObjectOptions{PartSize: 5 << 20}))
	want("parts", 11<<20)
	presigned := must(sdk.PresignedPutObject(ctx, bucket, "url", time.Minute))
	must(f.RoundTrip(must(http.NewRequest("PUT", presigned.String(), strings.NewReader("four"))))).Body.Close()
	want("url", 4)
	must(sdk.Client.CopyObject(ctx, minio.CopyDestOptions{Bucket: bucket, Object: "copy"}, minio.CopySrcOptions{Bucket: bucket, Object: "url"}))
	want("copy", 0)

	f = newFunction(t, s.Address, s.SDKEnv(s.User)...)
	sdk = f.sdk(s.Address, s.User)
	f.wantReference(f.read(sdk, bucket, "parts", minio.GetObjectOptions{PartNumber: 2}), data[5<<20:10<<20])
	must(0, sdk.RemoveObject(ctx, bucket, "copy", minio.RemoveObjectOptions{}))
	if v := f.verdict(); !v.Writes || v.Use.Key != "copy" || v.Use.Version == "" {
		t.Errorf("a deletion gives %+v", *v.Use)
	}
}

func TestProofsAreRememberedAndRenewed(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	var proofs, status atomic.Int32
	release := make(chan struct{})
	peer := front(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if ours(r) {
			proofs.Add(1)
			if strings.Contains(r.URL.Path, "slow") {
				<-release
			}
			if status.Load() != 0 {
				w.WriteHeader(int(status.Load()))
				return
			}
		}
		store.ServeHTTP(w, r)
	})
	f := newFunction(t, peer, s.SDKEnv(s.User)...)
	p := f.examiner.prover
	read := func(key string) Verdict {
		put(t, s, bucket, key, noise(10))
		return f.read(f.sdk(peer, s.User), bucket, key, whole)
	}
	// renew returns the verdicts from before and after the store is asked again.
	renew := func(answer int32) (before, after Verdict) {
		status.Store(answer)
		p.trials.order.Front().Value.(entry[[32]byte, *trial]).value.expires = time.Time{}
		before = read("b/1")
		p.workers.Wait()
		return before, read("b/1")
	}

	for _, key := range []string{"a/1", "a/2", "a/deeper/3", "b/1"} {
		read(key)
	}
	if proofs.Load() != 2 {
		t.Errorf("two prefixes took %d proofs", proofs.Load())
	}
	if _, after := renew(http.StatusServiceUnavailable); after.Name == "" {
		t.Errorf("a passing fault undid the proof: %s", after.Use.Copied)
	}
	before, after := renew(http.StatusForbidden)
	if before.Name == "" {
		t.Error("the read waited for the renewal")
	}
	f.wantCopy(after, "s3:GetObjectVersion")
	_, after = renew(0)
	f.wantReference(after, noise(10))

	p.maxWait = time.Millisecond
	for i := range 2 * maxProving {
		f.wantCopy(read(fmt.Sprint("slow", i, "/1")), "not yet confirmed")
	}
	close(release)
	p.workers.Wait()
	f.wantReference(read("slow0/2"), noise(10))
}

func TestProofComparesContent(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	put(t, s, bucket, "key", noise(10))
	for header, value := range map[string]string{"Etag": `"other"`, "Content-Encoding": "gzip"} {
		peer := front(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if !ours(r) {
				w = overriding{w, header, value}
			}
			store.ServeHTTP(w, r)
		})
		f := newFunction(t, peer, s.SDKEnv(s.User)...)
		f.wantCopy(f.read(f.sdk(peer, s.User), bucket, "key", whole), "other content")
	}
}

// overriding changes one header of a response.
type overriding struct {
	http.ResponseWriter
	header, value string
}

func (o overriding) WriteHeader(status int) {
	o.Header().Set(o.header, o.value)
	o.ResponseWriter.WriteHeader(status)
}
