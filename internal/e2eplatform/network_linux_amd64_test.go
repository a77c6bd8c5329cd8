package e2eplatform

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/faas"
)

// serveAt starts a server on an address of the tests' own network, and returns its URL.
func serveAt(t *testing.T, address string) *url.URL {
	listener, err := net.Listen("tcp", address+":0")
	must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return &url.URL{Scheme: "http", Host: listener.Addr().String()}
}

// serveOneName is the name server of the tests' network.
func serveOneName(t *testing.T, name, address string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:53")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			var m dnsmessage.Message
			n, asker, err := conn.ReadFrom(buffer)
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			m.Response, m.Authoritative, m.Additionals = true, true, nil
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA && q.Name.String() == name+"." {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}, Body: &dnsmessage.AResource{A: [4]byte(net.ParseIP(address).To4())},
				}}
			}
			answer, _ := m.Pack()
			_, _ = conn.WriteTo(answer, asker)
		}
	}()
}

func TestWhatAFunctionCanReach(t *testing.T) {
	needContainers(t)
	t.Parallel()
	outside, metadata, private, shared := serveAt(t, outsideAddress), serveAt(t, metadataAddress), serveAt(t, "127.0.0.1"), serveAt(t, "127.0.0.1")
	serveOneName(t, "upstream.test", outsideAddress)
	p := upWith(t, []string{"REPRISE_HOST_PORTS=" + shared.Port()})
	p.deploy("first", bareImage(t), nil) // which has the address .2
	p.deploy("f", bareImage(t), nil)

	for _, url := range []string{outside.String(), "http://upstream.test:" + outside.Port(), shared.String()} {
		p.replays(p.call("f/fetch?url="+url).want(200, "200 reached"))
	}
	p.call("first/fetch?url=http://10.62.0.2:8080").want(200, "200 {")
	for _, url := range []string{metadata.String(), private.String(), "http://10.62.0.2:8080", "http://10.62.0.1:" + private.Port(), "http://10.62.0.1:1"} {
		p.call("f/fetch?url="+url).want(200, "unreachable")
	}
	p.call("f/list?path=/.reprise*/*").want(200, "[/.reprise/launch /.reprise/socket]")
	p.call("f/write?path=/.reprise/launch").want(200, "/.reprise/launch: ")
	p.call("f/read?path=/proc/self/status").want(200, "Seccomp:\t2", "NoNewPrivs:\t1")
	if mounts := p.call("f/list?path=" + p.home + "/*").body; mounts != "[]" {
		t.Errorf("the function sees the data folder: %s", mounts)
	}
}

func s3Client(t *testing.T, environ []string) *minio.Client {
	client, err := minio.New(strings.TrimPrefix(faas.Lookup(environ, "AWS_ENDPOINT_URL"), "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(faas.Lookup(environ, "AWS_ACCESS_KEY_ID"), faas.Lookup(environ, "AWS_SECRET_ACCESS_KEY"), ""), Region: "us-east-1",
	})
	must(t, err)
	return client
}

func putObject(client *minio.Client, bucket, key string, content []byte) error {
	_, err := client.PutObject(context.Background(), bucket, key, bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{})
	return err
}

func TestObjectsAreLoggedByVersion(t *testing.T) {
	p := up(t)
	p.do("POST", "/system/namespace/b", nil).want(201)
	p.reprise("build", "uploader", "--name", "localhost/uploader")
	p.deploy("uploader", "localhost/uploader", nil)
	p.deploy("f", bareImage(t), object{"namespace": "b"})
	variables, err := os.ReadFile(p.S3Variables)
	must(t, err)
	own, neighbour := s3Client(t, strings.Fields(string(variables))), s3Client(t, p.call("f.b").sight().Env)

	must(t, putObject(own, "openfaas-fn", "input", bytes.Repeat([]byte("first"), 1<<20)))
	must(t, putObject(neighbour, "b.bucket", "input", nil))
	if _, err := neighbour.StatObject(t.Context(), "openfaas-fn", "input", minio.StatObjectOptions{}); err == nil || putObject(neighbour, "openfaas-fn", "x", nil) == nil {
		t.Error("one namespace reaches another's bucket")
	}
	call := p.call("uploader/read?key=input").want(200, "5242880")
	must(t, putObject(own, "openfaas-fn", "input", []byte("second")))
	p.replays(call)
	if shown := p.reprise("show", "--gateway", p.Gateway, call.invocation()); !strings.Contains(shown, "s3://openfaas-fn/input, version") ||
		strings.Contains(shown, "copied") || !strings.Contains(shown, "Replay      exact") {
		t.Errorf("the object is not logged by its version:\n%s", shown)
	}
	p.deploy("f", bareImage(t), object{"namespace": "b", "envVars": object{"AWS_ACCESS_KEY_ID": "own"}})
	if environ := p.call("f.b").sight().Env; faas.Lookup(environ, "AWS_ENDPOINT_URL") != "" {
		t.Errorf("a function with its own account is sent here: %v", environ)
	}
}

func TestImagesFromARegistry(t *testing.T) {
	needContainers(t)
	t.Parallel()
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "sesame" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		images.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := server.Listener.Addr().String()
	tag, err := name.NewTag(host + "/team/probe:1")
	must(t, err)
	push := func(archive string) {
		image, err := tarball.ImageFromPath(archive, nil)
		must(t, err)
		must(t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "u", Password: "sesame"})))
	}
	push(bareImage(t))

	docker := e2etest.Dir(t)
	p := upWith(t, []string{"DOCKER_CONFIG=" + docker})
	p.do("POST", "/system/functions", object{"service": "f", "image": tag.String()}).want(400, "docker login")
	login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("u:sesame")))
	must(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(login), 0o600))
	p.do("POST", "/system/functions", object{"service": "f", "image": host + "/team/absent"}).want(400, "not found")
	p.deploy("f", tag.String(), nil)
	old := p.call("f").want(200)

	push(watchdogImage(t))
	p.deploy("f", tag.String(), object{"envProcess": "probe"})
	p.call("f").want(200, "PREPARED")
	p.replays(old)

	// What `docker save` writes has no OCI layout.
	saved := filepath.Join(docker, "saved.tar")
	image, err := tarball.ImageFromPath(bareImage(t), nil)
	must(t, err)
	must(t, tarball.WriteToFile(saved, tag, image))
	p.deploy("saved", "docker-archive:"+saved, nil)
	p.call("saved").want(200)
}
