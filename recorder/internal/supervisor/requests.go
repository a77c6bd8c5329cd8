//go:build linux && amd64

package supervisor

import (
	"crypto/subtle"
	"errors"
	"net"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
)

const (
	maxRequests    = 16 // at once
	requestTimeout = 5 * time.Second
	beatInterval   = 50 * time.Millisecond
)

type server struct {
	tree   *Tree
	files  *files
	secret [16]byte
	// refuseLaunch returns the reason, if any, for which a program should run without the stub.
	refuseLaunch func(joining bool) uint32
	awaitWitness func(pid int)
}

// serve answers the stubs' requests until stop is called. If it cannot, they time out.
func serve(tree *Tree, files *files, refuseLaunch func(joining bool) uint32, awaitWitness func(pid int)) (stop func()) {
	listener, err := net.FileListener(tree.Listener)
	if err != nil {
		return func() {}
	}
	s := &server{tree, files, tree.shared.Secret, refuseLaunch, awaitWitness}
	var running sync.WaitGroup
	running.Go(func() {
		places := make(chan struct{}, maxRequests)
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil { // out of descriptors, which may pass
				time.Sleep(beatInterval)
				continue
			}
			places <- struct{}{}
			running.Go(func() {
				s.answer(conn.(*net.UnixConn))
				<-places
			})
		}
	})
	return func() {
		_ = listener.Close()
		running.Wait()
	}
}

func bytesOf[T any](p *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)) }

func (s *server) answer(conn *net.UnixConn) {
	defer conn.Close()
	var request stub.Request
	control := make([]byte, unix.CmsgSpace(4))
	_ = conn.SetReadDeadline(time.Now().Add(requestTimeout))
	n, controlSize, _, _, err := conn.ReadMsgUnix(bytesOf(&request), control)
	file := receivedFile(control[:controlSize])
	var reply stub.Reply
	var rights []byte
	admitted := err == nil && n == len(bytesOf(&request)) && s.admits(&request)
	if admitted {
		defer s.tree.keepBeating()()
		if s.files.view.Load() == nil {
			s.files.view.takeFrom(credentialsOf(conn))
		}
		reply, rights = s.handle(&request, file, conn)
	}
	// While the guest's file is open here, its locks are held and it cannot be executed.
	if file != nil {
		_ = file.Close()
	}
	if admitted {
		_, _, _ = conn.WriteMsgUnix(bytesOf(&reply), rights, nil) // the guest may have given up
	}
}

// Only a container's own processes can reach its socket.
func (s *server) admits(request *stub.Request) bool {
	return s.tree.isContainer() || subtle.ConstantTimeCompare(request.Secret[:], s.secret[:]) == 1
}

func (s *server) handle(request *stub.Request, file *os.File, conn *net.UnixConn) (reply stub.Reply, rights []byte) {
	switch {
	case request.Kind == stub.RequestFile && file != nil:
		return s.files.identify(file), nil
	case request.Kind == stub.RequestRead && file != nil:
		return s.files.identifyRead(file, int64(request.Offset)), nil
	case request.Kind == stub.RequestProbe:
		return s.files.planProbes(request.Digest, uint64(request.Offset), peerPid(conn)), nil
	case request.Kind == stub.RequestWatch && request.Offset < stub.MaxSlots:
		s.tree.SetPid(int(request.Offset), peerPid(conn))
		return stub.Reply{}, nil
	case request.Kind == stub.RequestLaunch || request.Kind == stub.RequestJoin:
		if reason := s.refuseLaunch(request.Kind == stub.RequestJoin); reason != stub.GapNone {
			return stub.Reply{Refusal: reason}, nil
		}
		if request.Kind == stub.RequestJoin {
			s.awaitWitness(peerPid(conn))
		}
		return stub.Reply{}, unix.UnixRights(int(s.tree.Image.Fd()), int(s.tree.Memory.Fd()))
	}
	return stub.Reply{Refusal: stub.GapNoAnswer}, nil
}

// peerPid returns the id that the other end has in this process's namespace, or 0.
func peerPid(conn *net.UnixConn) int { return int(credentialsOf(conn).Pid) }

func credentialsOf(conn *net.UnixConn) (credentials unix.Ucred) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				credentials = *peer
			}
		})
	}
	return credentials
}

// keepBeating shows waiting stubs that work goes on, until stop is called.
func (t *Tree) keepBeating() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(beatInterval, func() {
		for ticks := time.Tick(beatInterval); ; {
			t.beat()
			select {
			case <-ticks:
			case <-done:
				return
			}
		}
	})
	t.beat()
	return func() {
		timer.Stop()
		close(done)
	}
}

// receivedFile returns the first descriptor of a message, if any, and closes the others.
func receivedFile(control []byte) (file *os.File) {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		fds, _ := unix.ParseUnixRights(&m)
		for _, fd := range fds {
			if file == nil {
				file = os.NewFile(uintptr(fd), "mapped file")
			} else {
				_ = unix.Close(fd)
			}
		}
	}
	return file
}
