//go:build linux

package dispatch

import (
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// freezePatience is how long a server may take from listening to its first accept.
	freezePatience = 5 * time.Second
	// maxSilent is after how many copies in a row that gave no answer a cold server gets its chance.
	maxSilent = 2
	// retryInterval is how long servers start cold after a failure.
	retryInterval = time.Minute
	// groupPatience is how long the last copy's children have to go, since they hold on to its process id.
	groupPatience = 200 * time.Millisecond
)

// copies is what a serverHandler knows of the servers that it has had restored. It belongs to whoever
// holds the spare.
type copies struct {
	lastPid int
	silent  int
	retryAt time.Time
	failure string // the last that was reported
}

// startServer restores one where it can, and has a snapshot taken first if need be.
func (h *serverHandler) startServer() (*child, error) {
	if h.snapshots && h.copies.silent < maxSilent && time.Now().After(h.copies.retryAt) {
		server, err := h.startCopy()
		if server != nil {
			return server, nil
		}
		if h.copies.retryAt = time.Now().Add(retryInterval); err.Error() != h.copies.failure {
			h.copies.failure = err.Error()
			noteCold(err)
		}
	}
	return h.start(h.command, h.environ, h.stdin, os.Stdout, os.Stderr)
}

func (h *serverHandler) startCopy() (*child, error) {
	for began := time.Now(); h.copies.lastPid != 0 && unix.Kill(-h.copies.lastPid, 0) == nil && time.Since(began) < groupPatience; {
		time.Sleep(time.Millisecond)
	}
	for {
		r, began := &request{dispatcher: h.dispatcher, command: h.command, environ: h.environ, stdin: h.stdin}, time.Now()
		server, err := r.restore()
		if server != nil && server.pid != h.copies.lastPid {
			h.copies.lastPid = server.pid
			noteRestored(began)
		}
		if !r.wanted {
			return server, err
		}
		if server, err = h.takeSnapshot(r); server != nil || err != nil { // the keeper bounds the attempts
			return server, err
		}
	}
}

// takeSnapshot returns the server only if that has ended by itself, for the caller to report.
func (h *serverHandler) takeSnapshot(r *request) (*child, error) {
	defer r.conn.Close()
	original, err := r.startOriginal()
	if err != nil {
		return nil, err
	}
	var caller *net.TCPConn // without one, a server that polls would not call accept
	for deadline := time.Now().Add(startPatience); time.Now().Before(deadline); {
		select {
		case <-original.ended:
			return original, nil
		case <-original.stopped:
			defer original.discard(0)
			return nil, r.dump(original)
		case <-time.After(5 * listenPoll):
		}
		if caller == nil {
			if caller = dial(h.port); caller != nil {
				defer caller.Close()
				deadline = time.Now().Add(freezePatience)
			}
		}
	}
	original.discard(0)
	return nil, errNotFrozen
}

// noteAnswer is told whether a server has answered its call.
func (c *copies) noteAnswer(server *child, answered bool) {
	switch {
	case answered:
		c.silent = 0
	case server.restored && server.hasEnded():
		if c.silent++; c.silent == maxSilent {
			remark("%d restored servers in a row have died, so servers start cold until one answers", maxSilent)
		}
	}
}
