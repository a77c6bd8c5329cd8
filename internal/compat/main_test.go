//go:build linux && amd64

package compat

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// patience bounds each run, so that a hang fails one test and not all that follow.
const patience = 15 * time.Minute

func TestMain(m *testing.M) { e2etest.Main(m) }

func needLong(t *testing.T) {
	if !e2etest.Long() {
		t.Skip("this test runs when REPRISE_TEST_LONG=1")
	}
}

// pinners returns a launcher for each CPU that the tests may use, which confines a command to it.
func pinners(t *testing.T) (launchers [][]string) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		t.Fatal(err)
	}
	taskset := e2etest.Need(t, "taskset")
	for cpu := 0; len(launchers) < allowed.Count(); cpu++ {
		if allowed.IsSet(cpu) {
			launchers = append(launchers, []string{taskset, "--cpu-list", strconv.Itoa(cpu)})
		}
	}
	return launchers
}

func replay(t *testing.T, recording string, flags ...string) e2etest.Result {
	t.Helper()
	args := append([]string{"replay", recording}, flags...)
	return e2etest.Command{Timeout: patience}.Reprise(t, args...).Run(t)
}

// checkExact requires that a recording has no gap, and that its replay gives what it gave.
func checkExact(t *testing.T, recording string, recorded e2etest.Result) {
	t.Helper()
	if gaps := e2etest.Gaps(t, recording); len(gaps) > 0 {
		counts := map[string]int{}
		for _, reason := range gaps {
			counts[reason]++
		}
		t.Errorf("the recording has gaps: %v", counts)
	}
	replayed := replay(t, recording)
	if replayed.Status != recorded.Status {
		t.Errorf("the recorded status was %d, but the replay gave %v", recorded.Status, replayed)
		return
	}
	checkSameText(t, "stdout", replayed.Stdout, recorded.Stdout)
	checkSameText(t, "stderr", replayed.Stderr, recorded.Stderr)
}

func checkSameText(t *testing.T, stream, replayed, recorded string) {
	t.Helper()
	// Replay remarks on a process that a suite leaves behind.
	replayed = regexp.MustCompile(`(?m)^reprise: .* outlived the command.*\n`).ReplaceAllString(replayed, "")
	if replayed == recorded {
		return
	}
	same := 0
	for same < min(len(replayed), len(recorded)) && replayed[same] == recorded[same] {
		same++
	}
	line := strings.LastIndexByte(recorded[:same], '\n') + 1
	t.Errorf("%s differs from line %d on\nreplayed: %.300q\nrecorded: %.300q",
		stream, 1+strings.Count(recorded[:line], "\n"), replayed[line:], recorded[line:])
}
