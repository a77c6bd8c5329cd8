package keyring

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording/internal/durable"
)

// A Source says where the keys of a namespace are.
type Source struct {
	Namespace string
	File      string
	// Create has Load make File, with new keys, if it does not exist. It never changes one that does.
	Create bool
	// Command, if set, is used instead of File. It is run by the shell, and prints a key file.
	Command string
	Timeout time.Duration // of Command; 30 s if zero
}

// Load reads the keys. If the file does not exist, the error is fs.ErrNotExist.
func Load(s Source) (*Ring, error) {
	if err := CheckNamespace(s.Namespace); err != nil {
		return nil, err
	}
	if s.Command != "" {
		text, err := s.run()
		if err != nil {
			return nil, err
		}
		return Parse(text, s.Namespace, "the output of the keys command")
	}
	text, err := readFile(s.File)
	if errors.Is(err, fs.ErrNotExist) && s.Create {
		if err := s.create(); err != nil {
			return nil, fmt.Errorf("cannot make the key file %s: %w", s.File, err)
		}
		text, err = readFile(s.File)
	}
	if err != nil {
		return nil, err
	}
	return Parse(text, s.Namespace, s.File)
}

func readFile(name string) (text []byte, err error) {
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxText+1))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the keys: %w; name their file with --keys", err)
	}
	return text, nil
}

// create links a complete file into place, so that of several processes one wins and all use its keys.
func (s Source) create() error {
	text, err := Generate(s.Namespace)
	if err != nil {
		return err
	}
	temporary, err := writeBeside(s.File, text)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	if err := durable.Link(temporary, s.File); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func writeBeside(name string, text []byte) (string, error) {
	return durable.WriteTemp(filepath.Dir(name), "."+filepath.Base(name)+".", func(w io.Writer) error {
		_, err := w.Write(text)
		return err
	})
}

// run never quotes the command, which may hold a token.
func (s Source) run() ([]byte, error) {
	timeout := cmp.Or(s.Timeout, 30*time.Second)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", s.Command)
	if runtime.GOOS == "windows" {
		cmd = exec.CommandContext(ctx, "cmd", "/c", s.Command)
	}
	stdout, stderr := &capped{limit: maxText + 1, full: cancel}, &capped{limit: 1000, full: func() {}}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.WaitDelay = time.Second // it may leave an agent behind, which holds the pipes
	err := cmd.Run()
	switch {
	case err == nil, errors.Is(err, exec.ErrWaitDelay), stdout.data.Len() > maxText:
		return stdout.data.Bytes(), nil
	case ctx.Err() != nil:
		err = fmt.Errorf("it did not end within %v", timeout)
	}
	if said := strings.TrimSpace(stderr.data.String()); said != "" {
		err = fmt.Errorf("%w: %s", err, printable.Text(said))
	}
	return nil, fmt.Errorf("the keys command failed: %w; run by hand, it should print a key file", err)
}

// capped keeps the start of what is written to it.
type capped struct {
	data  bytes.Buffer
	limit int
	full  func()
}

func (c *capped) Write(p []byte) (int, error) {
	c.data.Write(p[:min(len(p), c.limit-c.data.Len())])
	if c.data.Len() == c.limit {
		c.full()
	}
	return len(p), nil
}
