// Bench measures what recording costs. Run it from the repository's root, with "make bench".
//
// A workload runs in four arms: natively, natively again, under "reprise record" and under
// "strace -f". The second native arm is an A/A control: its distance from the first is what noise
// alone does. A round gives each arm one short turn, in random order, so that a slow spell of the
// machine hits all alike. Arms are compared round by round, and resampling whole rounds gives the
// confidence intervals. They leave out luck that lasts as long as a process, such as its memory
// layout or its JIT's choices; the control shows how much of that there is.
//
// The supervisor works in batches, so each cost is stated three ways. A median is the usual case,
// and leaves the batches out. A mean includes those that fall in the recorded arm's own turns. CPU
// time includes them all, because an arm's processes are charged from one turn to its next.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

// A workload is one program, placed on some cores, to be compared across the arms.
type workload struct {
	name   string
	rounds int
	run    func(ctx context.Context, rounds int) ([]row, error)
}

// A bench holds what all workloads share.
type bench struct {
	reprise, python, node string
	replay                bool
	scratch               string // programs, recordings and Reprise's cache
	guestCore, clientCore int
}

func main() {
	var b bench
	flag.StringVar(&b.reprise, "reprise", "bin/reprise", "the `program` to measure")
	flag.StringVar(&b.python, "python", "/usr/bin/python3", "the Python `interpreter`, not a wrapper script")
	flag.StringVar(&b.node, "node", "node", "the Node.js `interpreter`, not a wrapper script")
	flag.BoolVar(&b.replay, "replay", false, "check that the recordings replay, other than those of start-up")
	pattern := flag.String("run", "", "run only the workloads whose names match this `regexp`")
	rounds := flag.Int("rounds", 0, "rounds per workload (default: each workload's own)")
	flag.Parse()
	if flag.NArg() > 0 || *rounds < 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *pattern, *rounds)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, pattern string, rounds int) (err error) {
	if b.guestCore, b.clientCore, err = chooseCores(); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp("", "reprise-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	workloads, err := b.workloads(pattern)
	if err != nil {
		return err
	}
	if err := b.buildPrograms(ctx); err != nil {
		return err
	}
	if err := pinCaller(b.clientCore); err != nil {
		return err
	}

	printHeading(os.Stdout, describeMachine())
	for _, w := range workloads {
		if rounds > 0 {
			w.rounds = rounds
		}
		rows, err := w.run(ctx, w.rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		printRows(os.Stdout, fmt.Sprintf("%s, %d rounds", w.name, w.rounds), rows)
	}
	return nil
}

// workloads returns those whose names match pattern.
func (b *bench) workloads(pattern string) ([]workload, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, err
	}
	var all []string
	var chosen []workload
	for _, w := range slices.Concat(
		b.callWorkloads(), b.requestWorkloads(), b.stallWorkloads(), b.spawnWorkloads(), b.startupWorkloads(),
	) {
		all = append(all, w.name)
		if wanted.MatchString(w.name) {
			chosen = append(chosen, w)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%q matches none of %v", pattern, all)
	}
	return chosen, nil
}

// program returns the path of one that buildPrograms makes.
func (b *bench) program(name string) string {
	return filepath.Join(b.scratch, name)
}

func (b *bench) buildPrograms(ctx context.Context) error {
	const callsSource = "bench/workloads/ccalls/calls.c"
	for _, argv := range [][]string{
		{"gcc", "-O2", "-o", b.program("calls-glibc"), callsSource},
		{"musl-gcc", "-O2", "-static", "-o", b.program("calls-musl"), callsSource},
		{"go", "build", "-o", b.program("calls-go"), "./bench/workloads/gocalls"},
		{"go", "build", "-o", b.program("stall-go"), "./bench/workloads/gostall"},
		{"go", "build", "-o", b.program("echo-go"), "./functions/echo/goecho"},
	} {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, output)
		}
	}
	return nil
}
