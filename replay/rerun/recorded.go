package rerun

import (
	"context"
	"io"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/store"
)

// A Destination is where reruns are recorded.
type Destination struct {
	Store    store.Config
	Function string // that has no other calls there
}

// A Recorded is a call that was made again.
type Recorded struct {
	Of, ID  uuid.UUID // the original's, and its own unless it was not recorded
	Problem string    // why it cannot stand for the original, if so
}

// Record is Run with the changed code under the recorder, so that its calls can be measured as the originals can.
// The code gets the recorded requests and answers, but the machine's clocks and its own seeds: to give it others
// is to patch it from outside, which no recording would have. Progress and Remark must be set, and the
// calling program must also begin with recorder.RunHelper.
func Record(ctx context.Context, prepared io.Reader, o Options, into Destination) ([]Recorded, error) {
	return record(ctx, prepared, o, into)
}
