package e2eplatform

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

// TestContract has every route and status of the OpenFaaS API. Its parts share one platform, in turn.
func TestContract(t *testing.T) {
	p := up(t)
	p.deploy("probe", bareImage(t), nil)
	for _, part := range []struct {
		name string
		run  func(platform)
	}{
		{"info", platform.checkInfo}, {"functions", platform.checkFunctions}, {"calls", platform.checkCalls},
		{"streams", platform.checkStreams}, {"scale", platform.checkScale}, {"secrets", platform.checkSecrets},
		{"logs", platform.checkLogs}, {"namespaces", platform.checkNamespaces}, {"failures", platform.checkFailures},
		{"limits", platform.checkLimits}, {"metrics", platform.checkMetrics},
	} {
		t.Run(part.name, func(t *testing.T) { part.run(p.in(t)) })
	}
}

func (p platform) checkInfo() {
	p.as("").do("GET", "/healthz", nil).want(200)
	info := decode[struct {
		Provider struct {
			Provider, Orchestration string
			Version                 struct{ SHA, Release string }
		}
		Version struct{ SHA, Release string }
	}](p.t, p.do("GET", "/system/info", nil).want(200).body)
	if info.Provider.Provider != "reprise" || info.Provider.Orchestration != "containerd" || info.Version.SHA == "" || info.Provider.Version.Release == "" {
		p.t.Errorf("%+v", info)
	}
	p.do("POST", "/system/info", nil).want(405)
	p.do("GET", "/system/nothing", nil).want(404)
}

func (p platform) checkFunctions() {
	d := object{
		"service": "whole", "image": watchdogImage(p.t), "namespace": "openfaas-fn", "envProcess": "probe",
		"envVars": object{"A": "b=c"}, "constraints": []any{"x==y"}, "secrets": []any{}, "labels": object{}, "annotations": object{"topic": "t"},
		"limits": object{"memory": "64Mi", "cpu": "500m"}, "requests": object{"memory": "1M"}, "readOnlyRootFilesystem": true,
	}
	p.do("PUT", "/system/functions", d).want(404)
	p.do("GET", "/system/function/whole", nil).want(404)
	p.do("POST", "/system/functions", d).want(202)
	p.do("POST", "/system/functions", d).want(400, "exists")
	if s := p.call("whole").sight(); s.Host != "whole" || !strings.Contains(strings.Join(s.Env, " "), "A=b=c") {
		p.t.Errorf("the function sees %+v", s)
	}
	p.call("whole/write?path=/home/app/x").want(200, "read-only")
	p.call("whole/write?path=/tmp/x").want(200, "<nil>")
	p.call("whole/read?path=/etc/hosts").want(200, "whole", "gateway")

	one := decode[object](p.t, p.do("GET", "/system/function/whole?usage=1", nil).want(200).body)
	listed := decode[[]object](p.t, p.do("GET", "/system/functions?namespace=openfaas-fn", nil).want(200).body)[1]
	delete(d, "service")
	d["labels"] = object{"faas_function": "whole"}
	d["name"], d["replicas"], d["availableReplicas"], d["invocationCount"] = "whole", 1.0, 1.0, 4.0
	for key, want := range d {
		if !reflect.DeepEqual(one[key], want) || !reflect.DeepEqual(listed[key], want) {
			p.t.Errorf("%s reads back as %v and %v, want %v", key, one[key], listed[key], want)
		}
	}
	if _, err := time.Parse(time.RFC3339, one["createdAt"].(string)); err != nil || one["usage"].(object)["totalMemoryBytes"].(float64) < 1e5 {
		p.t.Errorf("%v: %v", err, one)
	}

	p.do("POST", "/system/functions", "{").want(400, "JSON")
	p.do("POST", "/system/functions", object{"service": "f"}).want(400, "image")
	p.do("POST", "/system/functions", object{"service": "f", "image": "/nowhere.tar"}).want(400, "no such file")
	p.do("POST", "/system/functions", object{"service": "f", "image": "oci-archive:/etc/passwd"}).want(400, "not an image's archive")
	p.do("POST", "/system/functions", object{"service": "f", "image": "/x", "limits": object{"memory": "lots"}}).want(400, "128Mi")
	p.do("PATCH", "/system/functions", nil).want(405)
	p.do("DELETE", "/system/functions", object{}).want(400)
	p.do("DELETE", "/system/functions", object{"functionName": "whole", "namespace": "openfaas-fn"}).want(202)
	p.do("DELETE", "/system/functions", object{"functionName": "whole"}).want(404)
	p.call("whole").want(404)
}

func (p platform) checkCalls() {
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
		const target = "/a%2Fb/c%20d?x=1;y&z=%26"
		if s := p.do(method, "/function/probe.openfaas-fn"+target, "body").sight(); s.Method != method || s.Target != target || s.Body != "body" {
			p.t.Errorf("%s arrives as %+v", method, s)
		}
	}
	p.do("HEAD", "/function/probe", nil).want(200)
	p.do("TRACE", "/function/probe", nil).want(405)
	p.call("absent").want(404)
	p.call("probe.elsewhere").want(404)
	if r := p.call("probe/status?is=302").want(302); r.Header.Get("Location") != "/elsewhere" {
		p.t.Error(r.Header)
	}

	forged := uuid.Must(uuid.NewV7()).String()
	r := p.call("probe", "X-Reprise-Invocation", forged, "X-Reprise-Parent", forged, "X_Reprise_Invocation", forged, "X-Forwarded-For", "198.51.100.7")
	seen := http.Header(r.sight().Header)
	for _, name := range []string{"X-Call-Id", "X-Start-Time", "X-Reprise-Invocation"} {
		if got := r.Header.Values(name); len(got) != 1 || got[0] != seen.Get(name) {
			p.t.Errorf("%s is %q for the caller, and %q for the function", name, got, seen.Get(name))
		}
	}
	started, _ := strconv.ParseInt(seen.Get("X-Start-Time"), 10, 64)
	if uuid.Validate(seen.Get("X-Call-Id")) != nil || time.Since(time.Unix(0, started)).Abs() > time.Hour || strings.Contains(r.body, forged) ||
		seen.Get("X-Forwarded-For") != "198.51.100.7, 127.0.0.1" || "http://"+seen.Get("X-Forwarded-Host") != p.Gateway {
		p.t.Errorf("the function sees %v", seen)
	}
	if r := p.call("probe", "X-Call-Id", "mine"); r.Header.Get("X-Call-Id") != "" || r.sight().Header["X-Call-Id"][0] != "mine" {
		p.t.Errorf("a caller's own id is echoed, or lost: %v", r.Header)
	}
}

// checkStreams sends each line only when the last has come back, so any buffering would stall it.
func (p platform) checkStreams() {
	converse := func(to io.Writer, from io.Reader) {
		lines := bufio.NewReader(from)
		for _, line := range []string{"one\n", "two\n"} {
			if got, err := lines.ReadString('\n'); got != line {
				p.t.Fatalf("got %q, %v", got, err)
			}
			_, _ = io.WriteString(to, "two\n")
		}
	}
	body, feed := io.Pipe()
	defer feed.Close()
	go func() { _, _ = io.WriteString(feed, "one\n") }()
	r, err := client.Do(p.request("POST", "/function/probe/stream", body, "Accept", "text/event-stream"))
	must(p.t, err)
	defer r.Body.Close()
	converse(feed, r.Body)

	r, err = http.DefaultTransport.RoundTrip(p.request("GET", "/function/probe/upgrade", nil, "Connection", "Upgrade", "Upgrade", "websocket"))
	must(p.t, err)
	defer r.Body.Close()
	socket := r.Body.(io.ReadWriter)
	_, _ = io.WriteString(socket, "one\n")
	converse(socket, socket)

	p.do("POST", "/function/probe/count", strings.Repeat("x", 20<<20), "Expect", "100-continue").want(200, "20971520 <nil>")
}

func (p platform) checkScale() {
	p.deploy("elastic", bareImage(p.t), object{"labels": object{"com.openfaas.scale.min": "2", "com.openfaas.scale.max": "3"}})
	if a, b := p.call("elastic").sight(), p.call("elastic").sight(); a.Self == b.Self || p.status("elastic").AvailableReplicas != 2 {
		p.t.Error("it has not begun with two replicas")
	}
	p.scale("elastic", 3)
	p.scale("elastic", 0)
	p.replays(p.call("elastic").want(200))
	if s := p.status("elastic"); s.Replicas != 2 {
		p.t.Errorf("a call has woken it to %+v", s)
	}
	p.do("POST", "/system/scale-function/absent", object{"replicas": 1}).want(404)
	p.do("POST", "/system/scale-function/elastic", object{"replicas": -1}).want(400, "limit")
	p.do("POST", "/system/scale-function/elastic", nil).want(400)

	p.deploy("elastic", bareImage(p.t), object{"labels": object{"com.openfaas.scale.zero": "true", "com.openfaas.scale.zero-duration": "1s"}})
	eventually(p.t, "it has gone to zero", func() bool { return p.status("elastic").Replicas == 0 })
	p.call("elastic").want(200)
	p.do("DELETE", "/system/functions", object{"functionName": "elastic"}).want(202)
}

func (p platform) checkSecrets() {
	const path, read = "/system/secrets", "keeper/read?path=/var/openfaas/secrets/"
	text := object{"name": "text.txt", "value": "first-value"}
	p.do("PUT", path, text).want(404)
	p.do("POST", "/system/functions", object{"service": "keeper", "image": "/x", "secrets": []string{"text.txt"}}).want(400, "no secret text.txt")
	p.do("POST", path, text).want(201)
	p.do("POST", path, text).want(409)
	p.do("POST", path, object{"name": "raw", "namespace": "openfaas-fn", "rawValue": []byte{0, 255}}).want(201)
	p.do("POST", path, object{"name": "other", "value": "x"}).want(201)
	if list := p.do("GET", path, nil).want(200, `"raw"`, `"text.txt"`); strings.Contains(strings.ToLower(list.body), "value") {
		p.t.Error(list.body)
	}
	p.deploy("keeper", bareImage(p.t), object{"secrets": []string{"text.txt", "raw"}})
	p.call(read+"raw").want(200, "\x00\xff")
	p.call(read+"other").want(200, "no such file")
	p.call("keeper/write?path=/var/openfaas/secrets/raw").want(200, "read-only")
	leak := p.call(read+"text.txt").want(200, "first-value")
	if shown := p.reprise("show", leak.invocation()); strings.Contains(shown, "first-value") || !strings.Contains(shown, "***") {
		p.t.Errorf("the secret is not masked:\n%s", shown)
	}
	p.do("PUT", path, with(text, "value", "second-value")).want(202)
	p.call(read+"text.txt").want(200, "second-value")
	p.replays(leak)
	p.do("DELETE", path, object{"name": "raw"}).want(202)
	p.do("DELETE", path, object{"name": "raw"}).want(404)
	p.do("DELETE", "/system/functions", object{"functionName": "keeper"}).want(202)
}

func (p platform) checkLogs() {
	type line struct {
		Name, Namespace, Instance, Text string
		Timestamp                       time.Time
	}
	lines := func(query string) []line { return decodeLines[line](p.t, p.logs("probe"+query)) }
	p.call("probe?log=early")
	p.call("probe?log=late")
	eventually(p.t, "both lines are there", func() bool { return len(lines("&tail=-1&follow=false")) == 2 })
	last := lines("&tail=1")[0]
	if last.Text != "late" || last.Name != "probe" || last.Namespace != "openfaas-fn" || len(lines("&instance="+last.Instance)) != 2 ||
		len(lines("&instance=other")) != 0 || len(lines("&since="+last.Timestamp.UTC().Format(time.RFC3339Nano))) != 1 {
		p.t.Errorf("the last line is %+v, or a filter is not heeded", last)
	}
	r, err := client.Do(p.request("GET", "/system/logs?name=probe&follow=true&tail=1", nil))
	must(p.t, err)
	defer r.Body.Close()
	p.call("probe?log=followed")
	for decoder := json.NewDecoder(r.Body); last.Text != "followed"; {
		must(p.t, decoder.Decode(&last))
	}
	for _, query := range []string{"", "name=probe&tail=x", "name=probe&since=yesterday", "name=probe&follow=perhaps"} {
		p.do("GET", "/system/logs?"+query, nil).want(422)
	}
	p.do("GET", "/system/logs?name=absent", nil).want(404)
}

func (p platform) checkNamespaces() {
	const path = "/system/namespace/"
	p.do("GET", "/system/namespaces", nil).want(200, `["openfaas-fn"]`)
	for _, method := range []string{"GET", "PUT", "DELETE"} {
		p.do(method, path+"shop", nil).want(404)
	}
	p.do("POST", "/system/functions", object{"service": "f", "image": "/x", "namespace": "shop"}).want(400, "no namespace shop")
	p.do("POST", path, object{"name": "shop"}).want(201)
	p.do("POST", path+"shop", nil).want(409)
	p.do("POST", path+"default", nil).want(400)
	p.do("PUT", path+"shop", object{"name": "shop", "labels": object{"a": "b"}}).want(202)
	p.do("GET", path+"shop", nil).want(200, `"a":"b"`)
	p.do("GET", "/system/namespaces", nil).want(200, `["openfaas-fn","shop"]`)
	p.do("GET", "/system/functions?namespace=shop", nil).want(200, "[]")

	p.deploy("probe", bareImage(p.t), object{"namespace": "shop"})
	own := p.call("probe.shop")
	if own.sight().Number != 1 {
		p.t.Error("the namespaces share a function")
	}
	p.replays(own)
	p.do("DELETE", path+"shop", nil).want(409)
	p.do("DELETE", "/system/functions", object{"functionName": "probe", "namespace": "shop"}).want(202)
	p.do("DELETE", path+"shop", object{"name": "shop"}).want(202)
	p.do("DELETE", path+"openfaas-fn", nil).want(400)
}

func (p platform) checkFailures() {
	p.deploy("frail", bareImage(p.t), annotated("concurrency", "1", "queue", "0"))
	p.call("frail/exit").want(502, "frail")
	p.call("frail").want(200)
	if exits := p.ls("--path", "/exit"); len(exits) > 1 {
		p.t.Errorf("a call was made again: %v", exits)
	}

	body, feed := io.Pipe()
	holding := p.request("POST", "/function/frail/count?log=holding", body)
	go func() { _, _ = client.Do(holding) }()
	eventually(p.t, "the only place is taken", func() bool { return strings.Contains(p.logs("frail"), "holding") })
	if r := p.call("frail").want(429, "limit of 0 calls"); r.Header.Get("Retry-After") == "" {
		p.t.Error(r.Header)
	}
	_ = feed.Close()

	// A version that never starts does not take the place of one that works.
	broken := object{"service": "frail", "image": bareImage(p.t), "envVars": object{"BROKEN": "1"}}
	p.do("PUT", "/system/functions", broken).want(202, "does not serve yet")
	p.call("frail").want(200)
	p.scale("frail", 0)
	p.call("frail").want(503, "does not start")
	wantTexts(p.t, p.logs("frail"), "cannot start", "exited with status 1")
	p.do("DELETE", "/system/functions", object{"functionName": "frail"}).want(202)
}

// checkLimits announces bodies that it never sends, so a late refusal would stall it.
func (p platform) checkLimits() {
	for path, limit := range map[string]string{
		"/system/functions": "2 MiB", "/system/secrets": "2 MiB", "/function/probe": "1024 MiB", "/async-function/probe": "64 MiB",
		"/reprise/v1/invocations": "4 GiB", "/reprise/v1/gc": "0 bytes",
	} {
		never, feed := io.Pipe()
		request := p.request("POST", path, never, "Expect", "100-continue")
		request.ContentLength = 1 << 40
		p.send(request).want(413, "limit", limit)
		_ = feed.Close()
	}
	unannounced := io.MultiReader(strings.NewReader(strings.Repeat(" ", 2<<20+1)))
	p.do("POST", "/system/functions", unannounced).want(413, "2 MiB")
	p.do("POST", "/system/secrets", object{"name": "s", "value": strings.Repeat("x", 1<<20+1)}).want(413, "1 MiB")

	for _, name := range []string{"", "Upper", "a_b", "-a", "a.b", "../a", "é", strings.Repeat("a", 64)} {
		p.do("POST", "/system/functions", object{"service": name, "image": "/x"}).want(400, "limit is 1 to 63")
		p.do("POST", "/system/namespace/", object{"name": name}).want(400, "limit is 1 to 63")
	}
	for _, name := range []string{"", "..", "../a", "a/b", strings.Repeat("a", 254)} {
		p.do("POST", "/system/secrets", object{"name": name}).want(400, "limit is 1 to 253")
	}
	p.call(strings.Repeat("a", 1000)).want(404, "limit is 1 to 63")
}

func (p platform) checkMetrics() {
	p.do("GET", "/metrics", nil).want(200,
		`gateway_function_invocation_total{code="302",function_name="probe.openfaas-fn"} 1`,
		`gateway_service_count{function_name="probe.openfaas-fn"} 1`, "gateway_functions_seconds_bucket",
		`reprise_recording_cpu_seconds_total{namespace="openfaas-fn"}`)
}
