//go:build linux

package dispatch

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// StandIn is the main function of a process that takes a lasting server's place, so that the server can be
// restored from a snapshot, or have one taken. Its arguments are the launcher and the server's command. It
// passes signals on, and returns the server's status, as a shell gives it.
func StandIn(args []string) (status int, err error) {
	if len(args) < 2 {
		return 0, errors.New("the stand-in needs a launcher and a command")
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	r := &request{dispatcher: &dispatcher{launcher: args[:1], children: newReaper()}, command: args[1:], environ: os.Environ(), stdin: os.Stdin}
	began := time.Now()
	server, err := r.restore()
	if server != nil {
		noteRestored(began)
	} else if r.wanted {
		server, err = r.startOriginal()
	}
	if server == nil {
		noteCold(err)
		return 0, unix.Exec(args[0], slices.Clone(args), r.environ)
	}
	for frozen := server.stopped; ; {
		select {
		case s := <-signals:
			_ = unix.Kill(server.pid, s.(unix.Signal))
		case <-frozen:
			if err := r.dump(server); err != nil {
				remark("no snapshot can be taken, so each replica starts cold: %v", err)
			}
			_, _, frozen = unix.Kill(server.pid, unix.SIGCONT), r.conn.Close(), nil
		case <-server.ended:
			if server.status.Signaled() {
				return 128 + int(server.status.Signal()), nil
			}
			return server.status.ExitStatus(), nil
		}
	}
}
