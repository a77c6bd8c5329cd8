//go:build !linux

package service

import (
	"context"
	"os"
	"os/exec"
)

func ownCommand(ctx context.Context, args ...string) (*exec.Cmd, error) {
	program, err := os.Executable()
	return exec.CommandContext(ctx, program, args...), err
}

func yieldToFunctions(bool) {}
