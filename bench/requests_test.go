package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

func TestEchoServersKeepTheirContract(t *testing.T) {
	goServer := filepath.Join(t.TempDir(), "echo")
	if output, err := exec.Command("go", "build", "-o", goServer, "../functions/echo/goecho").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for language, argv := range map[string][]string{
		"python": {"/usr/bin/python3", "../functions/echo/python/server.py"},
		"node":   {"node", "../functions/echo/node/server.js"},
		"go":     {goServer},
	} {
		t.Run(language, func(t *testing.T) {
			if _, err := exec.LookPath(argv[0]); err != nil && os.Getenv("CI") != "true" {
				t.Skip(err)
			}
			p, err := startProcess(exec.Command(argv[0], argv[1:]...))
			must(t, err)
			defer p.close()
			checkEchoServer(t, p)
		})
	}
}

func checkEchoServer(t *testing.T, p *process) {
	address, err := listenAddress(p)
	must(t, err)
	c, err := dial(address)
	must(t, err)
	defer c.socket.Close()

	requests := []struct {
		body   string
		status int
	}{{`{"n":1}`, 200}, {`{"n":`, 400}, {``, 400}, {`["tea"]`, 200}}
	var digest uint32
	for _, request := range requests {
		status, body, err := c.exchange(post(request.body))
		must(t, err)
		digest = crc32.Update(digest, crc32.IEEETable, body)
		var reply struct {
			Echo         any
			Random, Time float64
		}
		must(t, json.Unmarshal(body, &reply))
		echo, err := json.Marshal(reply.Echo)
		must(t, err)
		complete := string(echo) == request.body && reply.Random > 0 && reply.Time > 0
		if status != request.status || complete != (status == 200) {
			t.Errorf("%q got %d %s", request.body, status, body)
		}
	}

	// The connection is still open, and must not hold the server up.
	must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	must(t, p.wait())
	want := fmt.Sprintf("listening on %v\nserved %d requests, digest %08x\n", address, len(requests), digest)
	if got := p.output.String(); got != want {
		t.Errorf("the server printed %q, want %q", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
