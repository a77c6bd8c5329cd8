//go:build linux && amd64

package rerun

import (
	"bufio"
	"encoding/xml"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// peers are the servers that habits.py talks to. Each says something else every time.
type peers struct {
	folder   string
	contacts atomic.Int32
}

func (p *peers) listen(t *testing.T, network, address string) net.Listener {
	l, err := net.Listen(network, address)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			p.contacts.Add(1)
			fmt.Fprintln(conn, "hello", rand.Int())
			line, _ := bufio.NewReader(conn).ReadString('\n')
			fmt.Fprint(conn, rand.Int(), line)
			_ = conn.Close()
		}
	}()
	return l
}

func newHabitat(t *testing.T) (*site, *peers) {
	p := &peers{folder: e2etest.Dir(t)}
	must(t, os.Chmod(p.folder, 0o777))
	must(t, os.WriteFile(filepath.Join(p.folder, "secret"), []byte("open-sesame"), 0o644))
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.contacts.Add(1); r.URL.Path == "/silence" {
			<-r.Context().Done()
		}
		time.Sleep(rand.N(10 * time.Millisecond))
		fmt.Fprint(w, rand.Int())
	}))
	t.Cleanup(upstream.Close)
	port := p.listen(t, "tcp", "127.0.0.1:0").Addr().(*net.TCPAddr).Port
	return newSite(t, "UPSTREAM="+upstream.URL, "FOLDER="+p.folder, fmt.Sprint("LINES_PORT=", port), "CLOSED_PORT="+freePort(t)), p
}

func (s *site) habits(status int, refs string, pairs ...string) results {
	s.t.Helper()
	return s.rerun(status, append(strings.Fields(refs), "--", e2etest.Python, s.patched("habits.py", pairs...))...)
}

func TestHabits(t *testing.T) {
	t.Parallel()
	s, p := newHabitat(t)
	server, routes := s.record(e2etest.Python, "habits.py"), strings.Fields("start files lines refused waits silent child post secret")
	for _, route := range routes {
		server.get(route, "/"+route)
	}
	server.call("crash", "/crash", "")
	server.stop()
	must(t, os.Remove(filepath.Join(p.folder, "secret")))
	must(t, os.Remove(filepath.Join(p.folder, "report")))
	p.listen(t, "unix", filepath.Join(p.folder, "redis.sock"))
	contacts := p.contacts.Load()

	t.Run("unchanged", func(t *testing.T) {
		all := s.rerun(1, "--function", "f") // with the recorded command
		for _, route := range routes {
			all.want(t, route, Same)
		}
		all.want(t, "files", Same, "/report", "/journal")
		all.want(t, "crash", StillFailing, "exited with status 3")
	})
	t.Run("changed", func(t *testing.T) {
		all := s.habits(1, "--function f", `"count": 1`, `"count": 2`, `"entry\n"`, `"other\n"`, `"sale"`, `"refund"`, `"first\n"`, `"second\n"`,
			"os._exit(3)", "0", `{"token": SECRET}`, `{"token": SECRET[::-1]}`, "return time.monotonic() - began", "os.abort()")
		all.want(t, "files", Changed, "$.count", "other")
		all.want(t, "post", Changed, "$.kind", "refund")
		all.want(t, "lines", Unanswered, "second")
		all.want(t, "waits", Changed, "SIGABRT")
		all.want(t, "child", Same)
		all.want(t, "crash", Fixed)
		if all.want(t, "secret", Changed, "$.token"); strings.Contains(all["secret"].String(), "sesame") {
			t.Errorf("a secret is shown in %v", all["secret"])
		}
	})
	t.Run("what does not count", func(t *testing.T) {
		s.habits(0, "post files --ignore $.count", `"count": 1`, `"count": 2`, `"requestId": "1"`, `"requestId": "2"`)
		s.habits(1, "post", `.read().decode(),
    "/secret"`, `.read().decode() + "!",
    "/secret"`)
	})
	t.Run("nothing leaves", func(t *testing.T) {
		all := s.habits(1, "post lines start", "/events", "/elsewhere?dry=no", "lambda: [GREETING,", `lambda: [urlopen("https://shop.invalid/new"),`,
			`socket.create_connection(("127.0.0.1", int(os.environ["LINES_PORT"])))`, `(s := socket.socket(socket.AF_UNIX), s.connect(f"{FOLDER}/redis.sock"), s.send(b"?"))[0]`)
		all.want(t, "post", Changed, "/elsewhere?dry=no")
		all.want(t, "start", Unanswered, "GET https://shop.invalid/new")
		all.want(t, "lines", Unanswered, "redis.sock")
	})
	t.Run("JUnit", func(t *testing.T) {
		path := filepath.Join(s.Dir, "report.xml")
		s.habits(1, "post lines files --junit "+path, `"sale"`, `"<\u001b>"`, `"first\n"`, `"second\n"`)
		var report struct {
			Suite struct {
				Tests    int `xml:"tests,attr"`
				Failures int `xml:"failures,attr"`
				Errors   int `xml:"errors,attr"`
			} `xml:"testsuite"`
		}
		text, err := os.ReadFile(path)
		must(t, err)
		if must(t, xml.Unmarshal(text, &report)); fmt.Sprint(report) != "{{3 1 1}}" {
			t.Errorf("got %s", text)
		}
	})
	t.Run("source", func(t *testing.T) {
		s.rerun(1, "post", "--source", filepath.Dir(s.patched("habits.py", "sale", "gift"))).want(t, "post", Changed, "gift")
	})
	t.Run("mistakes", func(t *testing.T) {
		for _, c := range [][]string{
			{"name the calls"}, {"does not go with REFs", "post", "--failed"}, {"no command", "post", "--"}, {"no function", "--function", "g"},
			{`cannot start "nowhere"`, "post", "--", "nowhere"}, {"--source-at", "post", "--source", p.folder}, {"not a report", "post", "--junit", "habits.py"},
			{"SyntaxError", "post", "--", e2etest.Python, s.patched("habits.py", "def files():", "def files(")}, {"not an image", "post", "--image", "./habits.py"},
		} {
			if result := s.try(append([]string{"rerun"}, c[1:]...)...); result.Status != 125 || !strings.Contains(result.Stderr, c[0]) {
				t.Errorf("%q: want %q, got %v", c[1:], c[0], result)
			}
		}
	})

	journal, _ := os.ReadFile(filepath.Join(p.folder, "journal"))
	if left, _ := os.ReadDir(p.folder); p.contacts.Load() != contacts || len(left) != 2 || string(journal) != "entry\n" {
		t.Errorf("the reruns have made %d contacts, and left %v with %q", p.contacts.Load()-contacts, left, journal)
	}
}

func TestWithoutPrivileges(t *testing.T) {
	t.Parallel()
	e2etest.NeedRoot(t)
	s, _ := newHabitat(t)
	home := e2etest.Dir(t)
	must(t, os.Chown(home, e2etest.Nobody, e2etest.Nobody))
	s.AsNobody, s.Env = true, append(s.Env, "REPRISE_HOME="+home)
	server := s.record(e2etest.Python, "habits.py")
	server.get("files", "/files")
	server.get("lines", "/lines")
	server.stop()
	s.habits(0, "files lines")
	s.Deny = true
	if result := s.try("rerun", "files"); result.Status != 125 || !strings.Contains(result.Stderr, "needs user namespaces") {
		t.Error(result)
	}
}

func TestStateFromEarlierCalls(t *testing.T) {
	t.Parallel()
	s, _ := newHabitat(t)
	server, routes := s.record(e2etest.Python, "habits.py"), []string{"counter", "seeded", "cached"}
	for _, round := range []string{"first-", "second-", "third-", ""} {
		for _, route := range routes {
			server.get(round+route, "/"+route)
		}
	}
	server.stop()
	s.habits(0, "counter seeded cached")
	alone := s.habits(1, "counter seeded cached --history 0")
	alone.want(t, "counter", Changed, `"state": true`, "in-process state")
	alone.want(t, "seeded", Changed, `"state": true`, "in-process state")
	alone.want(t, "cached", Unanswered, "/rate", "in-process state")
	if r := s.habits(1, "counter", "next(counter)", "next(counter) + 1")["counter"]; r.State {
		t.Errorf("a change of the code is put down to state: %v", r)
	}
}

func startNameServer(t *testing.T) (address string) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for datagram := make([]byte, 512); ; {
			n, from, err := conn.ReadFrom(datagram)
			var m dnsmessage.Message
			if err != nil || m.Unpack(datagram[:n]) != nil {
				return
			}
			header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}
			m.Response, m.Answers = true, []dnsmessage.Resource{{Header: header, Body: &dnsmessage.TXTResource{TXT: []string{fmt.Sprint(rand.Int())}}}}
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return conn.LocalAddr().String()
}

func TestOverlappingCalls(t *testing.T) {
	for name, command := range map[string][]string{"threads": {e2etest.Python, "habits.py"}, "event loop": {"node", "race.js"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _ := newHabitat(t)
			s.Env = append(s.Env, "NAME_SERVER="+startNameServer(t))
			server := s.record(command...)
			if command[0] == "node" {
				server.get("names", "/names")
			}
			var callers sync.WaitGroup
			for caller := range 4 {
				callers.Go(func() {
					for i := range 10 {
						server.call(callID(10*caller+i), "/race", "")
					}
				})
			}
			callers.Wait()
			server.stop()
			if all := s.rerun(0, "--function", "f"); len(all) < 40 {
				t.Errorf("%d calls were rerun", len(all))
			}
		})
	}
}

func TestProcessForEachCall(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	recorded := s.Reprise(t, "record", "--name", "f", "--", e2etest.Python, filepath.Join(e2etest.Root(t), "functions/templates/python/index.py"),
		filepath.Join(e2etest.Root(t), "functions/matrix/python"))
	recorded.Env = append(recorded.Env, "Http_Method=GET", "Http_Query=n=5", "Http_X_Call_Id=one", "PYTHONDONTWRITEBYTECODE=1")
	if result := recorded.Run(t); result.Status != 0 {
		t.Fatal(result)
	}
	s.rerun(0, "one").want(t, "one", Same)

	// A watchdog gives the body on a pipe.
	script := s.Reprise(t, "record", "--name", "g", "--", "sh", "-c", "tr a-z A-Z; date +%N")
	script.Env, script.Stdin = append(script.Env, "Http_Method=POST", "Http_X_Call_Id=two"), strings.NewReader("body")
	if result := script.Run(t); !strings.HasPrefix(result.Stdout, "BODY") {
		t.Fatal(result)
	}
	s.rerun(0, "two").want(t, "two", Same)

	changed := s.patched(filepath.Join(e2etest.Root(t), "functions/matrix/python/handler.py"), "* 31", "* 37")
	s.rerun(1, "one", "--source", filepath.Dir(changed)).want(t, "one", Changed, "$.checksum")
}
