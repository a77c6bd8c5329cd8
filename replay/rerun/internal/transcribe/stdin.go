//go:build linux && amd64

package transcribe

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/internal/wiretap"
)

// readStdin follows the body of a call that has a process to itself. The log notes it only if it came on a socket.
func (l *listener) readStdin(call *wiretap.Syscall) {
	const vectorSize, mostVectors = 16, 1024
	if l.stdin == nil || call.Result < 0 {
		return
	}
	switch a := call.Args; {
	case call.Number == unix.SYS_CLOSE && a[0] == 0, (call.Number == unix.SYS_DUP2 || call.Number == unix.SYS_DUP3) && a[1] == 0:
		l.stdin = nil // it is something else from here on
	case a[0] != 0:
	case call.Number == unix.SYS_READ || call.Number == unix.SYS_RECVFROM:
		_, _ = l.stdin.Write(l.guest.Bytes(a[1], int(min(uint64(call.Result), a[2]))))
	case call.Number == unix.SYS_READV:
		vectors, left := l.guest.Bytes(a[1], int(min(a[2], mostVectors))*vectorSize), uint64(call.Result)
		for ; len(vectors) > 0; vectors = vectors[vectorSize:] {
			size := min(binary.LittleEndian.Uint64(vectors[8:]), left)
			_, _ = l.stdin.Write(l.guest.Bytes(binary.LittleEndian.Uint64(vectors), int(size)))
			left -= size
		}
	}
}
