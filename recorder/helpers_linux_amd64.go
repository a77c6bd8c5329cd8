package recorder

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"syscall"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/analyst"
	"github.com/reprise-faas/reprise/recorder/internal/endpoint"
)

// The arguments with which helpers are started.
const (
	standbyRole  = "standby"
	janitorRole  = "janitor"
	analystRole  = "analyst"
	endpointRole = "endpoint"
)

var helpers = map[string]func() error{
	standbyRole: standby, janitorRole: doChores, analystRole: analyst.Serve, endpointRole: endpoint.Serve,
}

// jobFD is a file with the job, so that from its first moment a helper needs nothing of its parent.
const jobFD = 3

// helper returns the command of one that gets the job, and further files from the next descriptor on.
// Call release once it has started.
func (j *job) helper(ctx context.Context, role string, files ...*os.File) (_ *exec.Cmd, release func(), err error) {
	orders, err := memfile.New("reprise-job", 0)
	if err != nil {
		return nil, nil, err
	}
	if err := gob.NewEncoder(orders).Encode(j); err != nil {
		return nil, nil, errors.Join(err, orders.Close())
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", role)
	cmd.Args[0], cmd.ExtraFiles = os.Args[0], append([]*os.File{orders}, files...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of signals to the job
	return cmd, func() { _ = orders.Close() }, nil
}

func inheritedJob() (*job, error) {
	j, orders := new(job), os.NewFile(jobFD, "job")
	return j, errors.Join(gob.NewDecoder(io.NewSectionReader(orders, 0, math.MaxInt64)).Decode(j), orders.Close())
}
