package service

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/operation"
)

// echo is an interactive operation that repeats lines, but for "pid" and "quit". The REF "missing" does not
// exist, and "stubborn" outlasts its input.
type echo struct{}

func (echo) Describe() (route operation.Route, query, value reflect.Type) {
	return operation.Route{Name: "echo", Method: "POST", Path: "/echo/{ref}", Role: access.Reveal, Load: operation.Interactive}, nil, nil
}

func (echo) Admit(g access.Grant, _ url.Values) (access.Role, error) {
	if !g.Has(access.Reveal) {
		return access.Reveal, operation.Errorf(operation.Forbidden, "this needs the role reveal")
	}
	return access.Reveal, nil
}

func (echo) Serve(_ context.Context, _ operation.Site, query url.Values, s operation.Streams, _ func(any) error) error {
	if query.Get("ref") == "missing" {
		return operation.Errorf(operation.NotFound, "there is no such call")
	}
	for lines := bufio.NewReader(s.Input); ; {
		switch line, err := lines.ReadString('\n'); {
		case err == io.EOF:
			if fmt.Fprintln(s.Stdout, "end of input"); query.Get("ref") == "stubborn" {
				select {}
			}
			return nil
		case err != nil:
			return err
		case line == "quit\n":
			fmt.Fprintln(s.Stdout, "bye")
			return nil
		case line == "pid\n":
			fmt.Fprintln(s.Stdout, os.Getpid())
		default:
			fmt.Fprint(s.Stdout, line)
		}
	}
}

func TestSilenceCountsFromTheLastInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		body, client := io.Pipe()
		defer client.Close()
		ctx, end := context.WithCancelCause(t.Context())
		in := newLiveInput(body, time.Hour, end, func() error { return nil })
		go func() { _, _ = io.Copy(io.Discard, in) }()
		began := time.Now()
		time.Sleep(40 * time.Minute)
		fmt.Fprint(client, "x")
		<-ctx.Done()
		if lasted := time.Since(began); lasted != 100*time.Minute {
			t.Errorf("it ends after %v: %v", lasted, context.Cause(ctx))
		}
	})
}
