package service

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/remote"
	"github.com/reprise-faas/reprise/recording/store"
)

// An echoServer is a Service with the operation echo, on a real connection.
type echoServer struct {
	*Service
	t      *testing.T
	server *httptest.Server
}

func newEchoServer(t *testing.T) *echoServer {
	t.Setenv("REPRISE_PASSWORD", "password")
	home := t.TempDir()
	authority, _ := access.Open(home)
	// No conversation would get anywhere if it were held to this timeout.
	s, err := newServing([]operation.Served{echo{}}, Config{Store: store.Config{Home: home}, Authority: authority, MaxReplays: 1, Timeout: 1})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close) // which waits for the handlers
	return &echoServer{s, t, server}
}

func (e *echoServer) token(name string, role access.Role) remote.Credentials {
	_, secret, err := e.config.Authority.Tokens().Create(access.Admin(), access.Grant{Name: name, AllNamespaces: true, Roles: []access.Role{role}})
	if err != nil {
		e.t.Fatal(err)
	}
	return remote.Credentials{Secret: secret}
}

var admin = remote.Credentials{User: access.AdminUser, Secret: "password"}

func (e *echoServer) call(ctx context.Context, c remote.Credentials, path string, input io.Reader, output io.Writer) error {
	gateway, _ := remote.ParseGateway(e.server.URL)
	route, _, _ := echo{}.Describe()
	return remote.NewClient(gateway, c).Call(ctx, route, operation.Prefix+path, operation.Streams{Input: input, Stdout: output}, nil)
}

// A conversation is a call whose input stays open until the test ends.
type conversation struct {
	t        *testing.T
	keyboard *os.File
	screen   *bufio.Reader
	hangUp   context.CancelFunc
	result   chan error
}

func (e *echoServer) start(c remote.Credentials, path string) *conversation {
	input, keyboard, err := os.Pipe() // a file, like stdin, but of no known size
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { keyboard.Close(); input.Close() })
	screen, output := io.Pipe()
	ctx, cancel := context.WithCancel(e.t.Context())
	result := make(chan error, 1)
	go func() {
		defer output.Close()
		result <- e.call(ctx, c, path, input, output)
	}()
	return &conversation{e.t, keyboard, bufio.NewReader(screen), cancel, result}
}

func (c *conversation) say(line string) { fmt.Fprintln(c.keyboard, line) }

func (c *conversation) ask(line string) string {
	c.t.Helper()
	c.say(line)
	answer, err := c.screen.ReadString('\n')
	if err != nil {
		c.t.Fatalf("no answer to %q: %v", line, <-c.result)
	}
	return strings.TrimSuffix(answer, "\n")
}

func (c *conversation) endsWith(code operation.Code, text string) {
	c.t.Helper()
	rest, _ := io.ReadAll(c.screen)
	if err := <-c.result; operation.CodeOf(err) != code || !strings.Contains(fmt.Sprint(string(rest), err), text) {
		c.t.Errorf("it ends with %q and %v (%s); want %q (%s)", rest, err, operation.CodeOf(err), text, code)
	}
}

func TestEachWriteArrivesBeforeTheNext(t *testing.T) {
	c := newEchoServer(t).start(admin, "/echo/x")
	for _, line := range []string{"a", "", strings.Repeat("long", 50_000), "b"} {
		if got := c.ask(line); got != line {
			t.Fatalf("%.20q comes back as %.20q", line, got)
		}
	}
	c.keyboard.Close()
	c.endsWith("", "end of input")
}

func TestTheOperationMayEndFirst(t *testing.T) {
	e := newEchoServer(t)
	c := e.start(admin, "/echo/x")
	c.say("quit")
	c.endsWith("", "bye")

	var output strings.Builder
	flood := io.MultiReader(strings.NewReader("quit\n"), rand.Reader)
	if err := e.call(t.Context(), admin, "/echo/x", flood, &output); err != nil || output.String() != "bye\n" {
		t.Errorf("a client that is still sending gets %q and %v", output.String(), err)
	}
}

func TestTheWorkerDiesWithTheConnection(t *testing.T) {
	for name, inputEnded := range map[string]bool{"open input": false, "ended input": true} {
		t.Run(name, func(t *testing.T) {
			e := newEchoServer(t)
			c := e.start(admin, "/echo/stubborn")
			pid, _ := strconv.Atoi(c.ask("pid"))
			if inputEnded {
				c.keyboard.Close()
				_, _ = c.screen.ReadString('\n')
			}
			c.hangUp()
			if err := <-c.result; !errors.Is(err, context.Canceled) {
				t.Errorf("the call ends with %v", err)
			}
			e.server.Close()
			if err := syscall.Kill(pid, 0); err != syscall.ESRCH {
				t.Errorf("worker %d is still there: %v", pid, err)
			}
		})
	}
}

func TestARefusalDoesNotWaitForInput(t *testing.T) {
	e := newEchoServer(t)
	e.start(remote.Credentials{Secret: "wrong"}, "/echo/x").endsWith(operation.Unauthenticated, "refuses")
	e.start(e.token("lister", access.List), "/echo/x").endsWith(operation.Forbidden, "reveal")
	e.start(admin, "/nowhere").endsWith(operation.NotFound, "no such route")
	e.start(admin, "/echo/missing").endsWith(operation.NotFound, "no such call")
}

func TestConversationsHaveTheirOwnSlots(t *testing.T) {
	e := newEchoServer(t)
	release, _ := e.takeSlot(t.Context(), operation.Heavy)
	defer release()
	e.start(admin, "/echo/x").ask("hello")
	e.slotWait = 0
	e.start(admin, "/echo/x").endsWith(operation.Busy, "limit of 1")
}

func TestTheServiceEndsAConversation(t *testing.T) {
	t.Run("too long", func(t *testing.T) {
		e := newEchoServer(t)
		e.interactiveLife = 50 * time.Millisecond
		e.start(admin, "/echo/x").endsWith(operation.TimedOut, "longer than the service's limit of 50ms")
	})
	t.Run("silent", func(t *testing.T) {
		e := newEchoServer(t)
		e.interactiveIdle = time.Nanosecond
		e.start(admin, "/echo/x").endsWith(operation.TimedOut, "no input")
	})
	t.Run("revoked", func(t *testing.T) {
		e := newEchoServer(t)
		c := e.start(e.token("ada", access.Reveal), "/echo/x")
		c.ask("hello")
		if err := e.config.Authority.Tokens().Revoke(access.Admin(), "ada"); err != nil {
			t.Fatal(err)
		}
		c.say("quit")
		c.endsWith(operation.Unauthenticated, "")
	})
	t.Run("stopping", func(t *testing.T) {
		e := newEchoServer(t)
		c := e.start(admin, "/echo/x")
		c.ask("hello")
		_ = e.Close()
		c.endsWith(operation.Internal, "stopping")
	})
}
