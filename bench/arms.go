package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An arm is one way to run a workload.
type arm int

const (
	native arm = iota
	control
	recorded
	straced
	underRR // only where rr can run
	armCount
)

func (a arm) String() string {
	return [armCount]string{"native", "native (A/A)", "recorded", "strace -f", "rr"}[a]
}

// turns yields each of the first arms once per round, in a new order each time.
func turns(rounds int, arms arm) iter.Seq[arm] {
	return func(yield func(arm) bool) {
		for range rounds {
			for _, a := range rand.Perm(int(arms)) {
				if !yield(arm(a)) {
					return
				}
			}
		}
	}
}

// A placement confines a whole arm, its supervisor or tracer included, to some cores.
type placement struct {
	name  string
	cores string // as taskset takes them
}

func (b *bench) oneCore() placement {
	return placement{"1-core", strconv.Itoa(b.guestCore)}
}

// twoCores leaves the supervisor free to work beside the guest.
func (b *bench) twoCores() placement {
	return placement{"2-cores", fmt.Sprintf("%d,%d", b.guestCore, b.clientCore)}
}

// recording is where a recorded arm without a store writes. Only one such arm runs at a time.
func (b *bench) recording() string {
	return filepath.Join(b.scratch, "recording")
}

// home is Reprise's data folder, which holds what it has learned about files.
func (b *bench) home() string {
	return filepath.Join(b.scratch, "home")
}

// command prepares argv to run in the given arm.
func (b *bench) command(ctx context.Context, a arm, where placement, argv []string) *exec.Cmd {
	var wrapper []string
	switch a {
	case recorded:
		wrapper = []string{b.reprise, "record", "-o", b.recording(), "--"}
	case straced:
		wrapper = strace
	case underRR:
		wrapper = []string{b.rr, "record"}
	}
	return b.place(ctx, where, slices.Concat(wrapper, argv))
}

var strace = []string{"strace", "-f", "--interruptible=waiting", "-o", os.DevNull, "--"}

// chooseArms leaves rr out if it cannot record here, and says why.
func (b *bench) chooseArms(ctx context.Context) (remark string) {
	cmd := b.command(ctx, underRR, b.oneCore(), []string{"true"})
	cmd.Stderr = nil
	output, err := cmd.CombinedOutput()
	if b.arms = armCount; err == nil {
		return "rr's figures are at the ends of the rows."
	}
	b.arms = underRR
	reason, _, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	return fmt.Sprintf("rr is left out, as it does not run here: %.160s", cmp.Or(reason, err.Error()))
}

// place prepares argv to run on the given cores.
func (b *bench) place(ctx context.Context, where placement, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "taskset", append([]string{"--cpu-list", where.cores}, argv...)...)
	cmd.Env = b.environment()
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return killFamily(cmd.Process) }
	return cmd
}

// environment is bare, because variables such as NODE_EXTRA_CA_CERTS slow every arm's start-up
// and so flatter the ratios.
func (b *bench) environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + b.scratch,
		"REPRISE_HOME=" + b.home(),
		"_RR_TRACE_DIR=" + b.program("rr-traces"),
		"AWS_EC2_METADATA_DISABLED=true",
	}
}
