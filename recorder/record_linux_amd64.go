package recorder

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/endpoint"
	"github.com/reprise-faas/reprise/recorder/internal/relay"
	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
	"github.com/reprise-faas/reprise/recording"
)

func record(o Options) (Result, error) {
	if len(o.Command) == 0 {
		return Result{}, errors.New("there is no command to record")
	}
	program, err := exec.LookPath(o.Command[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return Result{}, cannotStart(o.Command[0], errors.Unwrap(err))
	}
	j, err := newJob(o)
	if err != nil {
		return Result{}, err
	}
	var standIn *endpoint.Process
	if o.S3Endpoint != "" {
		if standIn, err = j.startEndpoint(o.S3Endpoint); err != nil {
			return Result{}, fmt.Errorf("cannot start the S3 endpoint: %w", err)
		}
		defer standIn.Stop()
	}
	tree, err := supervisor.NewTree(o.Dir == "")
	if err != nil {
		return Result{}, err
	}
	defer tree.Close()
	if err := j.prepare(); err != nil {
		return Result{}, err
	}

	if o.Witness {
		defer j.makeCgroup(o.Remark)()
	}
	config, finish := j.supervise(o.Remark)
	s := supervisor.New(tree, config)
	defer j.obey(s)()
	s.AwaitWitness(0)
	root, err := start(tree, program, j)
	if err != nil {
		return Result{}, errors.Join(cannotStart(o.Command[0], err), j.undo())
	}
	if standIn != nil {
		standIn.Follow(root.Pid)
	}
	if os.Getpid() == 1 {
		go reapOrphans(root.Pid)
	}
	defer keepStandby(tree, j, standbyDelay)()
	reports := make(chan supervisor.Report)
	go func() { reports <- s.Run() }()
	state, err := root.Wait()
	if err != nil {
		return Result{}, err
	}
	s.RootEnded(state.Sys().(syscall.WaitStatus))
	report := <-reports
	if report.Err = errors.Join(report.Err, finish()); report.StartError != nil {
		return Result{}, errors.Join(cannotStart(o.Command[0], report.StartError), j.undo())
	}
	return Result{State: state, Recording: j.ID, Invocations: report.Invocations, Gaps: report.Gaps, Err: report.Err}, nil
}

func (j *job) startEndpoint(store string) (*endpoint.Process, error) {
	if !j.Helpers {
		return nil, errors.New("it runs as a helper, so the program must call RunHelper")
	}
	p, err := endpoint.Start(store, j.Environ, []string{endpointRole})
	if err == nil {
		j.Environ, j.Forward = p.Environ, p.Forward
	}
	return p, err
}

// prepare refuses what can never work. A store that only fails at present does not stop the command.
func (j *job) prepare() error {
	if j.Dir == "" {
		return j.Store.Check()
	}
	writer, err := recording.Create(j.Dir, j.Manifest)
	if err != nil {
		return fmt.Errorf("cannot create the recording: %w", err)
	}
	return writer.Close()
}

func (j *job) undo() error {
	if j.Dir == "" {
		return nil
	}
	return recording.Remove(j.Dir)
}

// start executes the stub with the command's arguments. It loads the program itself.
func start(tree *supervisor.Tree, program string, j *job) (*os.Process, error) {
	signals, err := relay.Start()
	if err != nil {
		return nil, err
	}
	// ProcAttr.Files would renumber it over a descriptor that the command is meant to inherit.
	inherited, err := unix.Dup(int(tree.Memory.Fd()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(inherited) }()
	launch := fmt.Sprintf("%s%d,%d,,%s", stub.LaunchVariable, inherited, supervisor.RootSlot, program)
	var attributes syscall.SysProcAttr
	if faas.Lookup(j.Environ, "Http_Method") != "" {
		attributes.Pdeathsig = syscall.SIGKILL // a watchdog ends a call by killing the process that it started
	}
	defer j.enterCgroup(&attributes)()
	root, err := os.StartProcess(memfile.Path(tree.Image), j.Manifest.Command, &os.ProcAttr{
		Env:   append(slices.Clip(j.Environ), launch),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &attributes,
	})
	if err != nil {
		return nil, err
	}
	tree.SetPid(supervisor.RootSlot, root.Pid)
	signals.To(root)
	releaseInherited()
	return root, nil
}

// releaseInherited lets go of the descriptors that were meant for the command, all but stderr, so
// that whoever is at their other ends sees it when the command closes them.
func releaseInherited() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// Whatever Go opens is closed on exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 && fd != unix.Stderr {
			_ = unix.Dup3(int(null.Fd()), fd, unix.O_CLOEXEC)
		}
	}
}

func cannotStart(name string, err error) error {
	remedy := "`reprise doctor` checks this machine"
	var pathErr *os.PathError
	if errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		remedy = "check its name, or give its path"
	case errors.Is(err, os.ErrNotExist):
		remedy = "check its path, and that of its interpreter or dynamic loader"
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EISDIR):
		remedy = "it must be an executable file"
	case errors.Is(err, unix.ENOEXEC):
		remedy = "a script needs a #! line, or its interpreter named before it"
	}
	return fmt.Errorf("cannot start %s: %w; %s", name, err, remedy)
}
