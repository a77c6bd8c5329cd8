package shim

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recorder"
)

// dispatcherDir has this very program in a container, read-only.
const dispatcherDir = "/.reprise-dispatcher"

// injectDispatcher puts the record dispatcher in the place of the watchdog or the server.
func (c *container) injectDispatcher() error {
	command, err := c.mountSelf()
	if err != nil {
		return fmt.Errorf("cannot put the record dispatcher into the container: %w", err)
	}
	command = append(command, dispatcherWord, "-port", strconv.Itoa(c.replica.DispatcherPort), "-timeout", c.timeout().String())
	if c.sandbox != nil {
		command = append(command, "-launcher", recorder.Launcher)
	}
	if c.keeper != nil {
		command = append(command, "-snapshots")
	}
	wrapper, replaced := splitAtWatchdog(c.Process.Args, c.layout)
	c.Process.Args = slices.Concat(wrapper, command, []string{"--"}, replaced)
	return nil
}

// splitAtWatchdog keeps an entry point that prepares the container, and then runs its arguments.
func splitAtWatchdog(args []string, layout faas.Layout) (wrapper, replaced []string) {
	i := slices.IndexFunc(args, faas.IsWatchdog)
	switch {
	case i < 0 || layout.Kind == faas.BareServer:
		return nil, args
	case i >= 2 && args[i-1] == "-c": // a shell that does nothing else
		return args[:i-2], args[i:]
	}
	return args[:i], args[i:]
}

// mountSelf returns the command that runs this program in the container.
func (c *container) mountSelf() (command []string, err error) {
	self, err := c.runnableSelf()
	if err != nil {
		return nil, err
	}
	program := filepath.Join(dispatcherDir, "reprise")
	c.mount(self, program)
	loader, libraries, err := sharedLibraries(self)
	if err != nil || loader == "" {
		return []string{program}, err
	}
	// A build with cgo needs this machine's C library, which the image may lack.
	for _, path := range append(libraries, loader) {
		c.mount(path, filepath.Join(dispatcherDir, filepath.Base(path)))
	}
	return []string{filepath.Join(dispatcherDir, filepath.Base(loader)), "--library-path", dispatcherDir, program}, nil
}

// runnableSelf returns a file with this program that every user may run.
func (c *container) runnableSelf() (string, error) {
	const running, forAll = "/proc/self/exe", 0o555
	path, _ := os.Executable()
	named, err := os.Stat(path)
	if own, _ := os.Stat(running); err == nil && os.SameFile(named, own) && named.Mode()&forAll == forAll {
		return path, nil
	}
	text, err := os.ReadFile(running)
	if err != nil {
		return "", err
	}
	path = filepath.Join(c.dir, "dispatcher")
	return path, errors.Join(os.WriteFile(path, text, forAll), os.Chmod(path, forAll))
}

// sharedLibraries returns those of this program, which are none if it is static.
func sharedLibraries(self string) (loader string, libraries []string, err error) {
	f, err := elf.Open(self)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	i := slices.IndexFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return "", nil, nil
	}
	interpreter, readErr := io.ReadAll(f.Progs[i].Open())
	names, namesErr := f.ImportedLibraries()
	mappings, mapsErr := os.ReadFile("/proc/self/maps")
	for _, name := range names {
		for mapped := range strings.FieldsSeq(string(mappings)) {
			path := filepath.Join(filepath.Dir(mapped), name)
			if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
				libraries = append(libraries, path)
				break
			}
		}
	}
	return strings.TrimRight(string(interpreter), "\x00"), libraries, errors.Join(readErr, namesErr, mapsErr)
}
