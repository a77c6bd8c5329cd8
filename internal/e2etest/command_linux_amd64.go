package e2etest

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Nobody is the id of a user, and of a group, that owns nothing.
const Nobody = 65534

// A Command says what to run, and in what surroundings. Only Args is required.
type Command struct {
	Args    []string
	Env     []string // added to the test's own
	Dir     string
	Stdin   io.Reader
	Stdout  *os.File      // if set, Result.Stdout stays empty
	Files   []*os.File    // descriptors 3 and up
	Timeout time.Duration // 30 seconds unless set

	Launcher []string // goes before everything else, as in "taskset -c 0"
	Deny     bool     // deny the optional kernel features
	AsNobody bool     // run as Nobody, with no home
	Terminal bool     // start a session whose controlling terminal is Stdin
}

// Cmd returns the Command with these arguments.
func Cmd(args ...string) Command { return Command{Args: args} }

// Reprise returns the Command that runs reprise with these arguments, in the surroundings of c.
func (c Command) Reprise(t testing.TB, args ...string) Command {
	t.Helper()
	c.Args = append([]string{Binary(t)}, args...)
	c.Deny = c.Deny || os.Getenv("REPRISE_TEST_DENY") == "1"
	return c
}

// Recorded returns the Command that records c into a folder, with these flags of "reprise record".
func (c Command) Recorded(t testing.TB, recording string, flags ...string) Command {
	t.Helper()
	return c.Reprise(t, slices.Concat([]string{"record", "-o", recording}, flags, []string{"--"}, c.Args)...)
}

// Run runs the command to its end.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Record records the command, and returns the recording's folder, which lasts as long as the test.
func (c Command) Record(t testing.TB, flags ...string) (recording string, r Result) {
	t.Helper()
	recording = c.recordingDir(t)
	return recording, c.Recorded(t, recording, flags...).Run(t)
}

// RecordServer starts to record a server, and returns once that has printed its first line.
func (c Command) RecordServer(t testing.TB, flags ...string) (recording string, p *Process, line string) {
	t.Helper()
	recording = c.recordingDir(t)
	p = c.Recorded(t, recording, flags...).Start(t)
	return recording, p, p.Line()
}

func (c Command) recordingDir(t testing.TB) string {
	t.Helper()
	dir := Dir(t)
	if c.AsNobody {
		NeedRoot(t)
		if err := os.Chown(dir, Nobody, Nobody); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "recording")
}

// Reprise runs reprise with these arguments.
func Reprise(t testing.TB, args ...string) Result {
	t.Helper()
	return Command{}.Reprise(t, args...).Run(t)
}

// Replay replays a recording, with these flags of "reprise replay".
func Replay(t testing.TB, recording string, flags ...string) Result {
	t.Helper()
	return Reprise(t, append([]string{"replay", recording}, flags...)...)
}
