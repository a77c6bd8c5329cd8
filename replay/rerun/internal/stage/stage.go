//go:build linux && amd64

// Package stage is the sandbox of a rerun: namespaces in which a program sees the files that it is meant to, can
// change none of them for good, and has no network beyond its own loopback interface.
//
// The first process there is a copy of this program. It builds the file system, and then plays the world.
package stage

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/world"
)

const helperName = "reprise-rerun-stage"

// A Stage is an open sandbox.
type Stage struct {
	cmd        *exec.Cmd
	orders     *gob.Encoder
	takes      *gob.Decoder
	complaints bytes.Buffer
}

// Open builds a sandbox. The program is started with the first call.
func Open(ctx context.Context, setting *script.Setting) (s *Stage, err error) {
	s, err = open(ctx, setting, true)
	remedy := "a rerun needs user namespaces, which this machine denies: run it as root, or allow them, " +
		"as on Ubuntu with `sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	if err != nil && os.Geteuid() == 0 {
		s, err = open(ctx, setting, false)
		remedy = "a rerun needs to make namespaces and mounts: in a container, give it CAP_SYS_ADMIN and CAP_NET_ADMIN, or make it privileged"
	}
	// The helper's errors come as text.
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOSYS) ||
		err != nil && (strings.Contains(err.Error(), unix.EPERM.Error()) || strings.Contains(err.Error(), errIsolation.Error())) {
		err = fmt.Errorf("%w\n%s", err, remedy)
	}
	return s, err
}

func open(ctx context.Context, setting *script.Setting, ownUsers bool) (*Stage, error) {
	s := &Stage{cmd: exec.CommandContext(ctx, "/proc/self/exe")}
	s.cmd.Args, s.cmd.Env, s.cmd.Dir, s.cmd.Stderr = []string{helperName}, []string{}, "/", &s.complaints
	s.cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC, Setsid: true,
	}
	if ownUsers {
		mapUsers(s.cmd.SysProcAttr)
	}
	in, err := s.cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the sandbox: %w", err)
	}
	s.orders, s.takes = gob.NewEncoder(in), gob.NewDecoder(out)
	if _, err := s.ask(setting); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// mapUsers lets everyone be who they are. A user other than root would lose the namespace's capabilities as the
// helper starts, unless they are ambient.
func mapUsers(a *syscall.SysProcAttr) {
	a.Cloneflags |= unix.CLONE_NEWUSER
	a.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	a.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	if os.Geteuid() == 0 {
		all := []syscall.SysProcIDMap{{Size: 1<<32 - 1}}
		a.UidMappings, a.GidMappings, a.GidMappingsEnableSetgroups = all, all, true
		return
	}
	for capability := range uintptr(unix.CAP_SETFCAP + 1) {
		a.AmbientCaps = append(a.AmbientCaps, capability)
	}
}

// Run runs one case. An error means that no other can be run either.
func (s *Stage) Run(o script.Order) (*script.Take, error) { return s.ask(o) }

func (s *Stage) ask(question any) (*script.Take, error) {
	take := new(script.Take)
	err := s.orders.Encode(question)
	if err == nil {
		err = s.takes.Decode(take)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("the sandbox has ended (%v): %.2000s", s.cmd.ProcessState, strings.TrimSpace(s.complaints.String()))
	} else if take.Failure != "" {
		return take, errors.New(take.Failure)
	}
	return take, nil
}

// Close ends every process of the sandbox. Its mounts go with them.
func (s *Stage) Close() {
	if s.cmd.ProcessState == nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

// RunHelper plays the sandbox's first process, if this is one. That ends when its input does.
func RunHelper() (played bool, err error) {
	if os.Args[0] != helperName {
		return false, nil
	} else if os.Getpid() != 1 {
		return true, errors.New("this is for the inside of a sandbox")
	}
	orders, takes := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	var setting script.Setting
	if err := orders.Decode(&setting); err != nil {
		return true, err
	}
	var w *world.World
	if err = build(&setting); err == nil {
		w, err = world.New(&setting)
	}
	if err != nil {
		return true, takes.Encode(script.Take{Failure: err.Error()})
	}
	// Reading on meanwhile is how the end of the command is noticed, even in the middle of a call.
	next := make(chan script.Order)
	go func() {
		for {
			var o script.Order
			if err := orders.Decode(&o); err == io.EOF {
				os.Exit(0)
			} else if err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
			next <- o
		}
	}()
	for take := new(script.Take); ; take = w.Run(<-next) {
		if err := takes.Encode(take); err != nil {
			return true, err
		}
	}
}
