//go:build linux && amd64

package e2e

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

const manifestName = "recording.json"

func TestFlippedInputDiverges(t *testing.T) {
	t.Parallel()
	const input = "a line of input\n" // its first byte is odd
	for _, tc := range []struct{ scenario, expected, got string }{
		{"echo", `write\(1, `, "output"},
		{"branch", `getuid\(`, `getgid\(`},
		{"crash_if_even", `getuid\(`, "SIGSEGV"},
		{"spin_if_even", `write\(2, `, "no event"},
	} {
		t.Run(tc.scenario, func(t *testing.T) {
			t.Parallel()
			cmd := glibc("input.c").command(t, tc.scenario)
			cmd.Stdin = strings.NewReader(input)
			dir, recorded := cmd.Record(t)

			// Rewriting alone must do no harm.
			rewriteLog(t, dir, func(*recording.Effect) {})
			checkReplay(t, e2etest.Command{}, dir, recorded)

			flips := 0
			rewriteLog(t, dir, func(f *recording.Effect) {
				if f.Op == recording.Write && bytes.Equal(f.Data, []byte(input)) {
					f.Data[0] ^= 1
					flips++
				}
			})
			if flips != 1 {
				t.Fatalf("the log has the input %d times", flips)
			}
			replayed := e2etest.Replay(t, dir)
			checkRefusal(t, replayed)
			report := `diverged at event 1:\d+ .*\n.*expected: .*` + tc.expected + `.*\n.*got: .*` + tc.got + `.*\n.*likely cause: +\w`
			if !regexp.MustCompile(report).MatchString(replayed.Stderr) || replayed.Stdout != "" {
				t.Errorf("want no output, and a report like %s; got %v", report, replayed)
			}
		})
	}
}

// rewriteLog replaces the root log with a well-formed one whose effects have passed through change.
func rewriteLog(t *testing.T, dir string, change func(*recording.Effect)) {
	t.Helper()
	r, err := recording.Open(dir)
	must(t, err)
	defer r.Close()
	in, err := r.OpenLog(recording.RootLog)
	must(t, err)
	defer in.Close()

	scratch := filepath.Join(e2etest.Dir(t), "recording")
	w, err := recording.Create(scratch, r.Manifest)
	must(t, err)
	out := w.AppendLog(recording.RootLog)
	for e, err := in.Next(); err != io.EOF; e, err = in.Next() {
		must(t, err)
		for i := range e.Effects {
			change(&e.Effects[i])
		}
		must(t, out.Append(e))
	}
	must(t, out.Close())
	must(t, w.Close())
	must(t, os.Rename(filepath.Join(scratch, "logs", "1"), filepath.Join(dir, "logs", "1")))
}

// Every file of a recording is damaged in every way. A replay from the start and one from a keyframe
// read all of them between them. Each must refuse, or else be exact.
func TestDamagedRecording(t *testing.T) {
	t.Parallel()
	p := startPuppet(t, e2etest.Dir(t), "--keyframe-every", "50ms")
	p.awaitKeyframe()
	p.order("after")
	p.finish()
	first := keyframes(p.dir)[0]
	replays := [][]string{nil, {"--from", first.time.String()}}
	var exact []e2etest.Result
	for _, flags := range replays {
		exact = append(exact, e2etest.Replay(t, p.dir, flags...))
	}

	kinds := map[string]bool{}
	for _, part := range parts(t, p.dir) {
		kind, _, _ := strings.Cut(part, "/")
		if kinds[kind] || kind == "keyframes" && part != first.part() {
			continue
		}
		kinds[kind] = true
		path := filepath.Join(p.dir, part)
		whole := []byte(readFile(t, path))
		for name, d := range damages {
			t.Run(kind+"/"+name, func(t *testing.T) {
				must(t, d.apply(path, bytes.Clone(whole)))
				defer func() { must(t, os.WriteFile(path, whole, 0o644)) }()
				noticed := false
				for i, flags := range replays {
					if r := e2etest.Replay(t, p.dir, flags...); r != exact[i] {
						noticed = true
						checkRefusal(t, r, filepath.Base(part))
						if !regexp.MustCompile(d.says).MatchString(r.Stderr) {
							t.Errorf("the message does not say %s:\n%s", d.says, r.Stderr)
						}
					}
				}
				if !noticed {
					t.Errorf("no replay noticed the damage to %s", part)
				}
				if r := e2etest.Reprise(t, "show", p.dir); r.Status != 0 {
					checkRefusal(t, r)
				}
			})
		}
	}
	for _, kind := range []string{manifestName, "logs", "files", "keyframes", "packs"} {
		if !kinds[kind] {
			t.Errorf("the recording has no %s to damage", kind)
		}
	}
}

var damages = map[string]struct {
	says  string
	apply func(path string, content []byte) error
}{
	"missing": {"missing|not a recording", func(path string, _ []byte) error { return os.Remove(path) }},
	"empty":   {"truncated|corrupt", func(path string, _ []byte) error { return os.Truncate(path, 0) }},
	"halved": {"truncated|corrupt", func(path string, content []byte) error {
		return os.Truncate(path, int64(len(content)/2))
	}},
	"flipped": {"corrupt", func(path string, content []byte) error {
		content[min(len(content)/2, 200)] ^= 0x10
		return os.WriteFile(path, content, 0o644)
	}},
	"overwritten": {"corrupt", func(path string, content []byte) error {
		return os.WriteFile(path, bytes.Repeat([]byte{0xff}, len(content)), 0o644)
	}},
}

func TestNewerFormat(t *testing.T) {
	t.Parallel()
	dir, _ := e2etest.Cmd("true").Record(t)
	path := filepath.Join(dir, manifestName)
	newer := regexp.MustCompile(`"format": \d+`).ReplaceAllString(readFile(t, path), `"format": 999`)
	must(t, os.WriteFile(path, []byte(newer), 0o644))
	for _, command := range []string{"replay", "show"} {
		checkRefusal(t, e2etest.Reprise(t, command, dir), "newer format", "999", "upgrade")
	}
}

func TestAbsentCPUFeature(t *testing.T) {
	t.Parallel()
	dir, _ := e2etest.Cmd("echo", "ran").Record(t)
	r, err := recording.Open(dir)
	must(t, err)
	defer r.Close()
	const feature = "avx512_4fmaps" // only the Xeon Phi has it
	r.Manifest.CPUFeatures = append(r.Manifest.CPUFeatures, feature)
	scratch := e2etest.Dir(t)
	w, err := recording.Create(scratch, r.Manifest)
	must(t, err)
	must(t, w.Close())
	must(t, os.Rename(filepath.Join(scratch, manifestName), filepath.Join(dir, manifestName)))

	replayed := e2etest.Replay(t, dir)
	checkRefusal(t, replayed, "CPU lacks", feature)
	if replayed.Stdout != "" {
		t.Errorf("the program ran: %v", replayed)
	}
}
