package e2eplatform

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/internal/watchdogtest"
)

// With the granularity off, the platform stands for any other provider: the image records itself, as an
// ordinary user on a read-only root, into a bucket.
func TestRecordInsideAnImage(t *testing.T) {
	needContainers(t)
	t.Parallel()
	s3, dir := s3test.New(t, s3test.Options{}), e2etest.Dir(t)
	must(t, s3.MakeBucket("recordings", false))
	p := upWith(t, nil, "--s3-endpoint", s3.Endpoint)
	p.do("POST", "/system/secrets", object{"name": "keys", "value": p.reprise("keys", "node")}).want(201)
	archive := filepath.Join(dir, "image.tar")
	must(t, imagebuild.Image{
		Cmd: []string{"sh", "-c", "exec $START"}, User: imagebuild.AppUser, Programs: []string{"/bin/sh"}, Files: map[string]string{
			"/usr/bin/reprise": e2etest.Binary(t), "/usr/bin/fwatchdog": watchdogtest.Binary(t),
			"/usr/bin/probe": e2etest.Go(t, "testdata/probe", "-ldflags=-s -w"),
		},
	}.Write(archive))

	const recorded = "reprise record -- probe"
	store := s3.Location("recordings", "")
	reader := e2etest.Command{Env: append(s3.StoreEnv(), "REPRISE_HOME="+p.home, "REPRISE_STORE="+store)}
	for name, variables := range map[string]object{
		"entrypoint": {"START": recorded},
		"classic":    {"START": "fwatchdog", "fprocess": recorded},
		"http":       {"START": "fwatchdog", "fprocess": recorded, "mode": "http", "upstream_url": "http://127.0.0.1:5000"},
	} {
		variables["REPRISE_STORE"], variables["REPRISE_KEYS"] = store, "/var/openfaas/secrets/keys"
		for _, variable := range s3.StoreEnv() {
			key, value, _ := strings.Cut(variable, "=")
			variables[key] = value
		}
		p.deploy(name, archive, object{
			"annotations": object{"com.reprise.granularity": "off"}, "envVars": variables, "secrets": []string{"keys"}, "readOnlyRootFilesystem": true,
		})
		call := p.call(name, "X-Call-Id", name).want(200, `"Recorded":true`)
		eventually(t, name+" is listed", func() bool { return reader.Reprise(t, "ls", "--status", "200", name).Run(t).Stdout != "" })
		if got := succeeded(t, reader.Reprise(t, "replay", name).Run(t)); got != call.body {
			t.Errorf("%s: the replay gives %q, and the call gave %q", name, got, call.body)
		}
	}
}
