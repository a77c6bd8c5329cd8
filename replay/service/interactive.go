package service

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/operation"
)

// converse makes the exchange full duplex. It returns the operation's input, and a context that also ends
// when that fails or falls silent.
func (x *exchange) converse(ctx context.Context) (context.Context, io.Reader) {
	_ = http.NewResponseController(x.w).EnableFullDuplex() // HTTP/2 always is
	x.w.Header().Set("Connection", "close")                // the body may never be read to its end
	ctx, end := context.WithCancelCause(ctx)
	x.live = newLiveInput(x.r.Body, x.interactiveIdle, end, func() error {
		_, err := x.config.Authority.Authenticate(x.r) // hours are too long for a revoked token to last
		return err
	})
	return ctx, x.live
}

// hangUp waits until the body is no longer being read, as a handler must. A client that has the whole
// answer closes the connection, so this seldom lasts.
func (x *exchange) hangUp() {
	if x.live != nil {
		x.live.detach()
		_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(linger))
		<-x.live.drained
	}
}

// A liveInput is a body that the client may keep open for ever. It stands between that and the worker, so
// that the worker can be done with it while a read of the connection is still waiting.
type liveInput struct {
	*io.PipeReader
	silence *time.Timer
	drained chan struct{} // closed when the body is no longer read
}

// newLiveInput calls end if body fails, if nothing is passed on for the idle time, or if admit, which is
// asked about each piece, refuses. The reader then gets no EOF, which it would take for the client's word.
func newLiveInput(body io.Reader, idle time.Duration, end context.CancelCauseFunc, admit func() error) *liveInput {
	r, w := io.Pipe()
	in := &liveInput{PipeReader: r, drained: make(chan struct{})}
	in.silence = time.AfterFunc(idle, func() {
		end(operation.Errorf(operation.TimedOut, "there was no input for the service's limit of %v; start it again", idle))
	})
	go func() {
		defer close(in.drained)
		for piece := make([]byte, 32<<10); ; {
			n, err := body.Read(piece)
			if n > 0 {
				if refusal := admit(); refusal != nil {
					end(refusal)
				} else if _, err := w.Write(piece[:n]); err == nil {
					in.silence.Reset(idle)
				}
			}
			if err == io.EOF {
				_ = w.Close()
				return
			} else if err != nil {
				end(operation.Errorf(operation.Invalid, "the request's body broke off: %v", err))
				return
			}
		}
	}()
	return in
}

// detach ends the reader's side. What the client sends from then on is dropped.
func (in *liveInput) detach() {
	in.silence.Stop()
	_ = in.Close()
}
