package remote

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"

	"github.com/reprise-faas/reprise/internal/operation"
)

func converseWith(t *testing.T, input io.Reader, handler http.HandlerFunc) error {
	server := httptest.NewServer(handler)
	defer server.Close()
	gateway, _ := ParseGateway(server.URL)
	route := operation.Route{Method: http.MethodPost, Load: operation.Interactive}
	return NewClient(gateway, Credentials{}).Call(t.Context(), route, "/", operation.Streams{Input: input}, nil)
}

func TestABlockedInputDoesNotHideALostConnection(t *testing.T) {
	input, keyboard := io.Pipe()
	defer keyboard.Close()
	err := converseWith(t, input, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			conn.Close()
		}
	})
	if err == nil {
		t.Error("no answer passes for one")
	}
}

func TestAFailingInputIsNotTakenForItsEnd(t *testing.T) {
	broken := errors.New("broken")
	err := converseWith(t, iotest.ErrReader(broken), func(_ http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil {
			t.Error("the body has a proper end")
		}
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
