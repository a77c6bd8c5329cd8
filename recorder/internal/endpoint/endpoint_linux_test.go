package endpoint

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"hash"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/signer"

	"github.com/reprise-faas/reprise/internal/s3test"
)

const serveArgument = "serve-endpoint"

func TestMain(m *testing.M) {
	if !slices.Contains(os.Args, serveArgument) {
		m.Run()
	} else if err := Serve(); err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// start returns a TLS store with a bucket named "data", and an endpoint for it.
func start(t *testing.T) (*s3test.Server, *Process) {
	s := s3test.New(t, s3test.Options{TLS: true})
	must(0, s.MakeBucket("data", true))
	p := must(Start(s.Endpoint, []string{"AWS_CA_BUNDLE=" + s.CAFile, "THE_SECRET=" + s.SecretKey}, []string{serveArgument}))
	t.Cleanup(p.Stop)
	return s, p
}

func connect(p *Process, u s3test.User) *minio.Client {
	return must(minio.New(p.Forward.Local.String(), &minio.Options{
		Creds: credentials.NewStaticV4(u.AccessKey, u.SecretKey, ""), Region: s3test.Region, TrailingHeaders: true, MaxRetries: 1,
	}))
}

type hasher struct{ hash.Hash }

func (hasher) Close() {}

func TestTransfers(t *testing.T) {
	s, p := start(t)
	ctx, client, data := t.Context(), connect(p, s.User), make([]byte, 6<<20)
	rand.Read(data)
	for key, o := range map[string]minio.PutObjectOptions{
		"signed chunks":    {SendContentMd5: true},
		"unsigned trailer": {Checksum: minio.ChecksumCRC32C, DisableContentSha256: true},
		"parts+é/%":        {PartSize: 5 << 20, SendContentMd5: true},
	} {
		if _, err := client.PutObject(ctx, "data", key, bytes.NewReader(data), int64(len(data)), o); err != nil {
			t.Errorf("%s: %v", key, err)
		}
		for _, c := range []*minio.Client{client, s.Client} {
			if got, err := io.ReadAll(must(c.GetObject(ctx, "data", key, minio.GetObjectOptions{}))); !bytes.Equal(got, data) {
				t.Errorf("%s reads as %d other bytes: %v", key, len(got), err)
			}
		}
	}

	trailed := must(http.NewRequest("PUT", "http://"+p.Forward.Local.String()+"/data/trailed", bytes.NewReader(data)))
	trailed.Trailer = http.Header{"x-amz-checksum-crc32c": {minio.ChecksumCRC32C.ChecksumBytes(data).Encoded()}}
	trailed = signer.StreamingSignV4(trailed, s.AccessKey, s.SecretKey, "", s3test.Region, int64(len(data)), time.Now().UTC(), hasher{sha256.New()})
	// minio-go has a line feed too many in a signed trailer, which this server rejects from anyone.
	body := bytes.Replace(must(io.ReadAll(trailed.Body)), []byte("==\n\r\nx-amz"), []byte("==\r\nx-amz"), 1)
	trailed.Body, trailed.ContentLength, trailed.Trailer = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	if response := must(http.DefaultClient.Do(trailed)); response.StatusCode != http.StatusOK {
		t.Errorf("a signed trailer gives %s", must(io.ReadAll(response.Body)))
	}

	put := must(http.NewRequest("PUT", must(client.PresignedPutObject(ctx, "data", "url", time.Minute)).String(), strings.NewReader("text")))
	put.Header.Set("Expect", "100-continue")
	patient := &http.Transport{ExpectContinueTimeout: time.Hour}
	if response := must(patient.RoundTrip(put)); response.StatusCode != http.StatusOK {
		t.Errorf("a presigned PUT gives %s", must(io.ReadAll(response.Body)))
	}
	response := must(http.Get(must(client.PresignedGetObject(ctx, "data", "url", time.Minute, nil)).String()))
	if got := string(must(io.ReadAll(response.Body))); got != "text" {
		t.Errorf("a presigned GET gives %s", got)
	}

	must(client.PutObject(ctx, "data", "labelled", strings.NewReader("x"), 1, minio.PutObjectOptions{UserMetadata: map[string]string{"some-name": "x"}}))
	head := must(http.NewRequest("HEAD", must(client.PresignedHeadObject(ctx, "data", "labelled", time.Minute, nil)).String(), nil))
	head.Close = true
	conn := must(net.Dial("tcp", p.Forward.Local.String()))
	defer conn.Close()
	must(0, head.Write(conn))
	if raw := string(must(io.ReadAll(conn))); !strings.Contains(raw, "\nx-amz-meta-some-name: x") {
		t.Errorf("the metadata is not in lower case:\n%s", raw)
	}

	// This comes last, since the server may leave its closing chunk unread, and take that for a request.
	must(client.PutObject(ctx, "data", "empty", bytes.NewReader(nil), 0, minio.PutObjectOptions{}))

	s.Stop()
	if _, err := client.ListBuckets(ctx); err == nil || !strings.Contains(err.Error(), "cannot reach "+s.Endpoint) {
		t.Errorf("an outage gives %v", err)
	}
}

func TestLendsNothing(t *testing.T) {
	s, p := start(t)
	must(connect(p, s.User).PutObject(t.Context(), "data", "key", strings.NewReader("text"), 4, minio.PutObjectOptions{}))
	get := func() http.Request {
		r := must(http.NewRequest("GET", "http://"+p.Forward.Local.String()+"/data/key", nil))
		r.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
		return *r
	}
	anonymous, altered := get(), signer.SignV4(get(), s.AccessKey, s.SecretKey, "", s3test.Region)
	altered.Method = "DELETE"
	expired := signer.PreSignV4(get(), s.AccessKey, s.SecretKey, "", s3test.Region, 1)
	time.Sleep(2 * time.Second)
	for name, r := range map[string]*http.Request{
		"anonymous": &anonymous, "altered": altered, "expired": expired,
		"wrong secret": signer.SignV4(get(), s.AccessKey, "guess", "", s3test.Region),
	} {
		if response := must(http.DefaultClient.Do(r)); response.StatusCode != http.StatusForbidden {
			t.Errorf("%s: %s", name, response.Status)
		}
	}
}

func TestOutlivesItsSupervisorButNotItsGuest(t *testing.T) {
	s, p := start(t)
	guest := exec.Command("cat")
	input := must(guest.StdinPipe())
	must(0, guest.Start())
	p.Follow(guest.Process.Pid)
	p.stdin.Close() // as when the supervisor dies
	time.Sleep(2 * pollInterval)
	if _, err := connect(p, s.User).ListBuckets(t.Context()); err != nil {
		t.Error(err)
	}
	input.Close()
	defer time.AfterFunc(20*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	if err := p.cmd.Wait(); err != nil { // though nobody has reaped the guest
		t.Error(err)
	}
	must(0, guest.Wait())
}

func TestRedirect(t *testing.T) {
	upstream, local := must(url.Parse("https://s3.example")), must(url.Parse("http://127.0.0.1:9"))
	for given, want := range map[string]string{
		"A=https://S3.example:443/ B=https://s3.example/b/k REPRISE_S3_ENDPOINT=https://s3.example": "A=LOCAL B=https://s3.example/b/k " +
			"REPRISE_S3_ENDPOINT=https://s3.example AWS_ENDPOINT_URL_S3=LOCAL",
		"AWS_ENDPOINT_URL=https://other.example http_proxy=p no_proxy=a": "AWS_ENDPOINT_URL=https://other.example http_proxy=p " +
			"AWS_ENDPOINT_URL_S3=LOCAL no_proxy=a,127.0.0.1 NO_PROXY=a,127.0.0.1",
	} {
		if got := strings.Join(redirect(strings.Fields(given), upstream, local), " "); got != strings.ReplaceAll(want, "LOCAL", local.String()) {
			t.Errorf("%s becomes %s", given, got)
		}
	}
}
