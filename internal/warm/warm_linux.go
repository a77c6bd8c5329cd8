// Package warm is how a container's first process asks for snapshots, and how their keeper answers.
//
// They exchange JSON messages over one connection for each start of the server:
//
//	Start, with stdin, stdout and stderr  ->  Pid: a restored copy runs; later its Status
//	                                          Wanted: start it cold, and let it freeze
//	                                          neither: start it cold, for the reason in Remark
//	Dump, with the frozen server's pidfd  ->  Dumped, or the reason in Remark
//
// A copy is killed if its connection ends.
package warm

import (
	"encoding/json"
	"errors"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// Socket is where the keeper listens, as seen from within.
const Socket = "/.reprise/snapshots"

const (
	maxMessage = 16 << 10
	maxFiles   = 3
)

// A Request is a Start, unless it is a Dump.
type Request struct {
	Dump bool `json:",omitempty"`
	// Command is a digest of the server's arguments, environment and folder.
	Command string `json:",omitempty"`
}

// A Reply answers one.
type Reply struct {
	Pid    int    `json:",omitempty"` // as the container knows it
	Status uint32 `json:",omitempty"` // as wait gives it
	Wanted bool   `json:",omitempty"`
	Dumped bool   `json:",omitempty"`
	Remark string `json:",omitempty"` // for the function's log
}

// A Conn is either end.
type Conn struct{ *net.UnixConn }

// Dial connects to the container's keeper.
func Dial() (Conn, error) {
	conn, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: Socket})
	return Conn{conn}, err
}

// Send sends a message, with copies of some descriptors.
func (c Conn) Send(message any, fds ...int) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err = c.WriteMsgUnix(text, rights, nil)
	return err
}

// Receive reads a message. The caller has to close the descriptors, also after an error.
func (c Conn) Receive(message any) (fds []int, err error) {
	text, control := make([]byte, maxMessage), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlSize, _, _, err := c.ReadMsgUnix(text, control)
	if err != nil {
		return nil, err
	}
	parts, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, part := range parts {
		more, _ := unix.ParseUnixRights(&part)
		fds = append(fds, more...)
	}
	if n == 0 {
		return fds, io.EOF
	}
	return fds, errors.Join(err, json.Unmarshal(text[:n], message))
}
