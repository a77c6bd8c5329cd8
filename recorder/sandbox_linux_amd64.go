package recorder

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
)

const (
	startPatience = 10 * time.Second
	closePatience = 30 * time.Second
)

// A sandbox's owner and its supervisors share a socket, the line. They write remarks to it, of which the
// first is empty and says that they are ready. The owner only ever closes its side, which ends the recording.

// The last lines, which are no remarks.
const (
	wasCalled   = "\x00called"
	hasAnswered = "\x00answered"
)

func openSandbox(o SandboxOptions) (_ *Sandbox, err error) {
	j := &job{
		Environ: o.Environ, Store: o.Store, Helpers: true, KeyframeSpacing: DefaultKeyframeSpacing,
		CacheDir: filepath.Join(o.Store.Home, "cache"), Rank: o.Rank, Witness: wantsWitness(o.HelperEnviron),
		Container: &container{Version: o.Version, Timeout: o.Timeout, TrustIDs: o.TrustIDs, PerCall: o.PerCall, ObjectStores: o.ObjectStores},
	}
	j.Manifest = newManifest(o.Name, o.Command, slices.Concat(mask.Secrets(o.Environ), o.Secrets))
	j.Manifest.Container, j.Manifest.Directory, j.Manifest.Image = true, o.Directory, o.Image
	if j.ID, err = uuid.NewV7(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(o.Dir, 0o755); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(o.Dir))
		}
	}()
	launcher := filepath.Join(o.Dir, filepath.Base(Launcher))
	if err := errors.Join(os.WriteFile(launcher, stub.Image, 0o555), os.Chmod(launcher, 0o555), os.Chmod(o.Dir, 0o755)); err != nil {
		return nil, err
	}
	line, err := j.startSupervisor(o.Dir, o.HelperEnviron)
	if err != nil {
		return nil, fmt.Errorf("cannot start the supervisor: %w", err)
	}
	remarks := bufio.NewReader(line)
	_ = line.SetReadDeadline(time.Now().Add(startPatience))
	if text, err := remarks.ReadString('\n'); text != "\n" {
		if text != "" {
			err = errors.New(strings.TrimSpace(text))
		}
		return nil, errors.Join(fmt.Errorf("the supervisor did not start: %w", err), line.Close())
	}
	_ = line.SetReadDeadline(time.Time{})

	s, ended := new(Sandbox), make(chan error, 1)
	go func() { ended <- s.passRemarks(remarks, o.Remark) }()
	s.close = func() error {
		_ = line.CloseWrite()
		_ = line.SetReadDeadline(time.Now().Add(closePatience))
		return errors.Join(<-ended, line.Close(), os.RemoveAll(o.Dir))
	}
	return s, nil
}

func (s *Sandbox) passRemarks(line *bufio.Reader, remark func(string)) error {
	for {
		text, err := line.ReadString('\n')
		if err == io.EOF {
			return nil
		} else if err != nil {
			return fmt.Errorf("the supervisor has not finished the recording: %w", err)
		}
		switch text = strings.TrimSpace(text); {
		case text == wasCalled:
			s.called = true
		case text == hasAnswered:
			s.answered = true
		case remark != nil:
			remark(text)
		}
	}
}

func (j *job) startSupervisor(dir string, environ []string) (*net.UnixConn, error) {
	tree, err := supervisor.NewContainerTree(dir)
	if err != nil {
		return nil, err
	}
	defer tree.Release()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "line"), os.NewFile(uintptr(fds[1]), "line")
	defer ours.Close()
	defer theirs.Close()
	cmd, release, err := j.helper(context.Background(), supervisorRole, append(tree.Files(), theirs)...)
	if err != nil {
		return nil, err
	}
	defer release()
	cmd.Env, cmd.Dir = environ, "/"
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	_ = cmd.Process.Release()
	line, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	return line.(*net.UnixConn), nil
}

// superviseSandbox is the main function of a sandbox's first supervisor.
func superviseSandbox() error {
	// A shim is exempt from kills for want of memory, and this need not be.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("0"), 0)
	j, tree, err := inheritedTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	var retentionErr error
	j.Retention, retentionErr = settings.RecorderRetention(j.Store)
	if err := errors.Join(retentionErr, settings.Limits(&j.Store), j.Store.Check()); err != nil {
		j.Container.remark(err.Error())
		return err
	}
	j.Container.remark("")
	defer keepStandby(tree, j, standbyDelay)()
	return j.superviseContainer(tree, supervisor.New)
}

// superviseContainer runs a supervisor until the owner hangs up.
func (j *job) superviseContainer(tree *supervisor.Tree, create func(*supervisor.Tree, supervisor.Config) *supervisor.Supervisor) error {
	c := j.Container
	config, finish := j.supervise(c.remark)
	s := create(tree, config)
	go func() {
		_, _ = io.Copy(io.Discard, c.line)
		s.Finish()
	}()
	defer j.obey(s)()
	report := s.Run()
	err := errors.Join(report.Err, finish())
	if err != nil {
		c.remark(err.Error())
	}
	if report.Invocations > 0 {
		c.remark(wasCalled)
	}
	if report.Answered {
		c.remark(hasAnswered)
	}
	return err
}

// A container is what a job has in place of a command of its own.
type container struct {
	Version           string
	Timeout           time.Duration
	TrustIDs, PerCall bool
	ObjectStores      []string

	line *os.File
}

func (c *container) remark(text string) {
	fmt.Fprintln(c.line, strings.ReplaceAll(text, "\n", "; "))
}
