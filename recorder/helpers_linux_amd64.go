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
	"time"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/analyst"
	"github.com/reprise-faas/reprise/recorder/internal/endpoint"
	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
)

// The arguments with which helpers are started.
const (
	supervisorRole = "supervisor"
	standbyRole    = "standby"
	janitorRole    = "janitor"
	analystRole    = "analyst"
	endpointRole   = "endpoint"
)

var helpers = map[string]func() error{
	standbyRole: standby, janitorRole: doChores, analystRole: analyst.Serve, endpointRole: endpoint.Serve,
	supervisorRole: superviseSandbox,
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

// treeFiles are those that a supervisor needs beside its job.
func (j *job) treeFiles(tree *supervisor.Tree) []*os.File {
	if j.Container == nil {
		return tree.Files()
	}
	return append(tree.Files(), j.Container.line)
}

func inheritedTree() (*job, *supervisor.Tree, error) {
	j, err := inheritedJob()
	if err != nil {
		return nil, nil, err
	}
	// The time has lost its monotonic reading on the way here.
	now := time.Now()
	j.Manifest.Started = now.Add(-now.Sub(j.Manifest.Started))

	fd := jobFD
	next := func() *os.File {
		fd++
		syscall.CloseOnExec(fd) // a command that prints keys has no use for it
		return os.NewFile(uintptr(fd), "tree")
	}
	files := []*os.File{next(), next(), next()}
	if j.Container != nil {
		files = append(files, next())
		j.Container.line = next()
	}
	tree, err := supervisor.OpenTree(files)
	return j, tree, err
}
