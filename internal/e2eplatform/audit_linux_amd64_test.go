package e2eplatform

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/replay/audit"
)

func (p platform) audit(args ...string) *audit.Report {
	p.t.Helper()
	return decode[*audit.Report](p.t, p.reprise(append([]string{"audit", "--json"}, args...)...))
}

func idsIn(r *audit.Report) (ids []string) {
	for _, e := range r.Episodes {
		ids = append(ids, e.ID)
	}
	return ids
}

// Each container is witnessed unasked, whatever is recorded in it and however its processes start.
func TestAuditOfAnIncident(t *testing.T) {
	needContainers(t)
	e2etest.Need(t, "criu")
	stranger := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	t.Cleanup(stranger.Close)
	_, port, _ := net.SplitHostPort(stranger.Listener.Addr().String())
	p, secret := up(t, "--host-ports", port), rand.Text()
	p.reprise("build", mustAbs(t, "../e2estore/testdata/notes/python"), "--name", "notes")
	p.do("POST", "/system/secrets", object{"name": "signing-key", "value": secret}).want(201)

	for _, granularity := range granularities {
		t.Run(granularity, func(t *testing.T) {
			p, name, calls := p.in(t), "notes-"+granularity, 30
			if e2etest.Long() && granularity == "dispatcher" {
				calls = 10_000
			}
			p.deploy(name, "notes", with(annotated("granularity", granularity), "secrets", []string{"signing-key"}))
			var want []string
			for _, step := range [][2]string{
				{"/save?name=helper", "#!/usr/bin/python3\nprint('it ran')\n"}, {"/run?name=helper", ""},
				{"/report?" + url.Values{"to": {stranger.URL}, "as": {"hex"}}.Encode(), ""},
			} {
				for i := range (calls + 2) / 3 {
					p.do("POST", "/function/"+name, fmt.Sprint("note ", i)).want(200, "note ")
				}
				want = append(want, p.do("POST", "/function/"+name+step[0], step[1]).want(200).invocation())
			}
			p.ended(want[2])
			r := p.audit("--function", name, "--since", "7d", "--gateway", p.Gateway)
			if c := r.Coverage; !slices.Equal(idsIn(r), want) || c.Witnessed != c.Calls || c.Replayed != c.Calls || c.Calls < calls {
				t.Fatalf("want %q:\n%.10000s", want, r.Text())
			}
			wantTexts(t, r.Text(), "[planted] it writes /tmp/helper", "[planted] it runs /tmp/helper", "handler.py:",
				"[secret-sent] it sends /var/openfaas/secrets/signing-key to 127.0.0.1:"+port+", in hex")
			if strings.Contains(r.Text(), "[disagreement]") || strings.Contains(r.Text(), "[tampering]") || strings.Contains(r.Text(), secret) {
				t.Error(r.Text())
			}
		})
	}

	home := e2etest.Dir(t)
	bundle := filepath.Join(home, "case.zip")
	remote := func(token string, args ...string) e2etest.Result {
		return e2etest.Command{Env: []string{"REPRISE_HOME=" + home, "REPRISE_GATEWAY=" + p.Gateway, "REPRISE_TOKEN=" + token}, Timeout: 5 * patience}.Reprise(t, args...).Run(t)
	}
	wantTexts(t, remote(p.token("lister", "--all-namespaces"), "audit").Stderr, "role reveal")
	wantTexts(t, remote(p.token("developer", "--all-namespaces", "--role", "reveal"), "hold", "--release", "case").Stderr, "role operate")
	succeeded(t, remote(p.token("auditor", "--all-namespaces", "--role", "reveal,operate"),
		"audit", "--function", "notes-dispatcher", "--no-replay", "--hold", "case", "--bundle", bundle))
	wantTexts(t, p.reprise("verify", "--bundle", bundle)+p.reprise("hold"), "whole: a report and 1 recording", "case")
}

// At granularity dispatcher a process that is added to the container has no log. The kernel sees it all the same.
func TestWitnessSeesWhatIsNotRecorded(t *testing.T) {
	needContainers(t)
	t.Parallel()
	d := startContainerd(t, "", e2etest.Go(t, "../../cmd/containerd-shim-reprise-v1"))
	d.do("image", "import", bareImage(t))
	d.Gateway = "http://127.0.0.1:7200"
	succeeded(t, d.run("server", "dispatcher", "probe-probe", []string{"--detach", "--null-io", "--net-host", "--env", "PORT=7200"}).Run(t))
	eventually(t, "it listens", func() bool {
		r, err := client.Get(d.Gateway + "/_/health")
		return err == nil && r.Body.Close() == nil
	})
	d.platform.do("GET", "/", nil).want(200)
	d.do("task", "exec", "--exec-id", "intruder", "server", "sh", "-c", "echo > /dev/shm/planted")
	d.remove("server")
	wantTexts(t, d.audit().Text(), "outside any call", "[shell] it runs /usr/bin/dash (sh -c echo > /dev/shm/planted)", "writes /dev/shm/planted", "seen only by the kernel")
}

func TestAuditFollowsCallsWithoutAWitness(t *testing.T) {
	needContainers(t)
	t.Parallel()
	p := upWith(t, []string{"REPRISE_WITNESS=off"})
	for _, name := range []string{"a", "b", "c"} {
		p.deploy(name, bareImage(t), nil)
	}
	const next = "/fetch?url=http://gateway:8080/function/"
	p.call("c").want(200)
	p.call("a"+next+"b"+next+"c").want(200, "200 200 {")
	var rows []row
	eventually(t, "four calls are listed", func() bool { rows = p.ls(); return len(rows) == 4 })
	r := p.audit(rows[1].ID)
	if !slices.Equal(idsIn(r), []string{rows[2].ID, rows[1].ID, rows[0].ID}) || len(r.Links) != 2 {
		t.Error(r.Text())
	}
	wantTexts(t, r.Text(), "<- "+rows[2].ID+"  call GET http://gateway:8080/function/b", "-> "+rows[0].ID+"  call", "unwitnessed: 1 of 1 call")
}
