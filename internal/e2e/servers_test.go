//go:build linux && amd64

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

const (
	connections           = 8
	requestsPerConnection = 25
)

func echoServers(t *testing.T) map[string]fixture {
	echo := filepath.Join(e2etest.Root(t), "functions", "echo")
	return map[string]fixture{
		"python": func(t *testing.T, dir string) []string {
			return []string{e2etest.Need(t, e2etest.Python), install(t, echo+"/python/server.py", dir)}
		},
		"node": func(t *testing.T, dir string) []string {
			return []string{e2etest.Need(t, "node"), install(t, echo+"/node/server.js", dir)}
		},
		"go": func(t *testing.T, dir string) []string {
			return []string{install(t, e2etest.Go(t, echo+"/goecho"), dir)}
		},
	}
}

func serverURL(t *testing.T, firstLine string) string {
	t.Helper()
	address, ok := strings.CutPrefix(firstLine, "listening on ")
	if !ok {
		t.Fatalf("the first line is %q", firstLine)
	}
	return "http://" + address
}

func TestServersUnderLoad(t *testing.T) {
	t.Parallel()
	rounds := 3
	if e2etest.Long() {
		rounds = 50
	}
	for name, server := range echoServers(t) {
		for round := range rounds {
			t.Run(fmt.Sprint(name, "/", round), func(t *testing.T) {
				t.Parallel()
				checkServer(t, server, round%2 == 0)
			})
		}
	}
}

func checkServer(t *testing.T, server fixture, pinned bool) {
	first, last := pinToOuterCores(t)
	programs := e2etest.Dir(t)
	cmd := e2etest.Command{Args: server(t, programs)}
	if pinned {
		cmd.Launcher = first
	}
	dir, p, line := cmd.RecordServer(t)
	must(t, load(serverURL(t, line)))
	p.Signal(unix.SIGTERM)
	recorded := p.Wait()
	tally := fmt.Sprintf("served %d requests", connections*requestsPerConnection)
	if recorded.Status != 0 || !strings.Contains(recorded.Stdout, tally) {
		t.Fatalf("recorded: %v", recorded)
	}

	must(t, os.RemoveAll(programs))
	must(t, os.Chmod(dir, 0o755))
	// Only root can become another user. CI insists on that; elsewhere the rest is still worth checking.
	asNobody := os.Geteuid() == 0 || os.Getenv("CI") == "true"
	checkReplay(t, e2etest.Command{Launcher: last, AsNobody: asNobody}, dir, recorded)
}

// pinToOuterCores returns launchers for the first and the last core that the test may use.
func pinToOuterCores(t *testing.T) (first, last []string) {
	t.Helper()
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	var cores []string
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, strconv.Itoa(core))
		}
	}
	taskset := e2etest.Need(t, "taskset")
	return []string{taskset, "-c", cores[0]}, []string{taskset, "-c", cores[len(cores)-1]}
}

func load(url string) error {
	var clients sync.WaitGroup
	errs := make([]error, connections)
	for i := range errs {
		clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for n := 0; n < requestsPerConnection && errs[i] == nil; n++ {
				errs[i] = post(client, url, fmt.Sprintf(`"request %d of client %d"`, n, i))
			}
		})
	}
	clients.Wait()
	return errors.Join(errs...)
}

func post(client *http.Client, url, body string) error {
	response, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(reply), body) {
		err = fmt.Errorf("%s was answered with %s: %s", body, response.Status, reply)
	}
	return err
}
