// Package criu dumps one process of a running container, and restores it into that or another.
//
// CRIU itself stays in the host's mount namespace: in the container's it would load the tenant's libraries
// and settings, as root. It would then rebuild all mounts for each copy, so it is told instead that the
// process had none of its own, and that a copy is to join the container's.
package criu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	gocriu "github.com/checkpoint-restore/go-criu/v7"
	"github.com/checkpoint-restore/go-criu/v7/rpc"
	"golang.org/x/sys/unix"
)

// leastVersion is the first that can dump a listening socket on a current kernel.
const leastVersion = 4_02_00

const logName = "criu.log"

// Find returns the program, which is on PATH or beside this one.
func Find() (string, error) {
	path, err := exec.LookPath("criu")
	if self, _ := os.Executable(); isProgram(filepath.Join(filepath.Dir(self), "criu")) {
		path, err = filepath.Join(filepath.Dir(self), "criu"), nil
	}
	const remedy = "snapshots need CRIU 4.2 or later on containerd's PATH; deploy/setup.sh platform brings it"
	if err != nil {
		return "", errors.New(remedy)
	}
	c := gocriu.MakeCriu()
	c.SetCriuPath(path)
	if version, err := c.GetCriuVersion(); err != nil {
		return "", fmt.Errorf("%s does not run (%v): %s", path, err, remedy)
	} else if version < leastVersion {
		return "", fmt.Errorf("%s is version %d.%d: %s", path, version/10000, version/100%100, remedy)
	}
	return path, nil
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

// ask makes one request of a new CRIU process. Further steps may change the thread that starts it.
func (c *Container) ask(request func(*gocriu.Criu) error, steps ...func() error) error {
	process := gocriu.MakeCriu()
	process.SetCriuPath(c.program)
	err := onDoomedThread(func() error {
		for _, step := range slices.Concat([]func() error{c.enterShared, c.replaceRun}, steps, []func() error{process.Prepare}) {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer func() { _ = process.Cleanup() }() // its status repeats the answer
	return request(process)
}

// replaceRun lets CRIU keep what it has found out about the kernel, which takes longer than a restore. It
// does that only in /run, and only if that is in memory.
func (c *Container) replaceRun() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("unshare", err)
	} else if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	return os.NewSyscallError("mount", unix.Mount(c.cacheDir, "/run", "", unix.MS_BIND, ""))
}

// run is ask for a dump or a restore.
func (c *Container) run(image *Image, options *rpc.CriuOpts, request func(*gocriu.Criu) error, steps ...func() error) error {
	options.ImagesDirFd, options.LogFile, options.LogLevel = new(int32(image.folder.Fd())), new(logName), new(int32(1))
	options.ManageCgroups, options.ManageCgroupsMode = new(true), rpc.CriuCgMode_IGNORE.Enum()
	options.NetworkLock = rpc.CriuNetworkLockMethod_SKIP.Enum()
	err := c.ask(request, steps...)
	log := filepath.Join(image.Dir(), logName)
	defer os.Remove(log)
	if text, _ := os.ReadFile(log); err != nil {
		return explain(string(text), err)
	}
	return nil
}

var errorLine = regexp.MustCompile(`Error \([^)]*\): (.+)`)

// explain finds the first error in a log, of which the others follow.
func explain(log string, otherwise error) error {
	for _, match := range errorLine.FindAllStringSubmatch(log, -1) {
		if !strings.Contains(match[1], "RLIMIT_NOFILE for self") { // which it does without
			return fmt.Errorf("CRIU says: %.300s", match[1])
		}
	}
	return fmt.Errorf("CRIU: %w", otherwise)
}
