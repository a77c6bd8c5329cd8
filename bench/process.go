package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// patience bounds each wait for a process, so that one that hangs ends the benchmark.
const patience = time.Minute

// A process is a running command that is spoken to in lines.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Reader
	output bytes.Buffer // all that has been read from stdout
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	cmd.Stdout = writer

	p := &process{cmd: cmd, stdout: reader}
	p.lines = bufio.NewReader(io.TeeReader(reader, &p.output))
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		reader.Close()
		return nil, err
	}
	return p, nil
}

func (p *process) readLine() (string, error) {
	if err := p.stdout.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	line, err := p.lines.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("read a line of output: %w", err)
	}
	return strings.TrimSuffix(line, "\n"), nil
}

// wait reads the remaining output of a process that has been told to end, and checks its status.
func (p *process) wait() error {
	for {
		if _, err := p.readLine(); errors.Is(err, io.EOF) {
			return p.cmd.Wait()
		} else if err != nil {
			return err
		}
	}
}

// close releases the process, and kills it if it has not been waited for.
func (p *process) close() {
	if p.cmd.ProcessState == nil {
		_ = killFamily(p.cmd.Process)
		_ = p.cmd.Wait() // reports the kill
	}
	p.stdout.Close()
}
