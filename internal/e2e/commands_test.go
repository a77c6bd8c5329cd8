//go:build linux && amd64

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestShow(t *testing.T) {
	t.Parallel()
	dir, _ := e2etest.Cmd("sh", "-c", "cat /no/such/file; echo hello; exit 3").Record(t)
	text := e2etest.Reprise(t, "show", dir)
	if text.Status != 0 || text.Stderr != "" {
		t.Fatal(text)
	}
	for _, pattern := range []string{
		`2:\d+ +\d+ +\d+\.\d{6} openat\(AT_FDCWD, "/no/such/file", O_RDONLY\) = -1 ENOENT .*`,
		`1:\d+ +\d+ +\d+\.\d{6} write\(1, "hello\\n", 6\) = 6 <\d+\.\d{6}>`,
		`1:\d+ .* \+\+\+ exited with 3 \+\+\+`,
	} {
		if !regexp.MustCompile(`(?m)^` + pattern + `$`).MatchString(text.Stdout) {
			t.Errorf("no line is like %s", pattern)
		}
	}

	type row struct {
		Log, Event, Thread int
		TimeNs             int64
		Kind, Text, Call   string
		Result             int
	}
	rows := decodeLines[row](t, e2etest.Reprise(t, "show", "--json", dir))
	lines := strings.Split(strings.TrimSuffix(text.Stdout, "\n"), "\n")
	if len(rows) != len(lines) {
		t.Fatalf("there are %d rows for %d lines", len(rows), len(lines))
	}
	for i, r := range rows {
		if r.Log == 0 || r.Event == 0 || r.Kind == "" || !strings.HasSuffix(lines[i], r.Text) {
			t.Fatalf("%+v does not match the line %q", r, lines[i])
		}
		if i > 0 && r.TimeNs < rows[i-1].TimeNs {
			t.Errorf("%+v comes after %+v", r, rows[i-1])
		}
		if strings.HasPrefix(r.Text, `write(1, "hello`) && (r.Call != "write" || r.Result != 6) {
			t.Errorf("the write is %+v", r)
		}
	}
}

func decodeLines[T any](t *testing.T, r e2etest.Result) (rows []T) {
	t.Helper()
	if r.Status != 0 || r.Stdout == "" {
		t.Fatal(r)
	}
	for line := range strings.Lines(r.Stdout) {
		var row T
		must(t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row)
	}
	return rows
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	for _, in := range []e2etest.Command{{}, {Deny: true}} {
		text := in.Reprise(t, "doctor").Run(t)
		if text.Status != 0 || !strings.Contains(text.Stdout, "Syscall User Dispatch") {
			t.Fatal(text)
		}
		type row struct{ Name, Status, Remedy string }
		for _, r := range decodeLines[row](t, in.Reprise(t, "doctor", "--json").Run(t)) {
			if r.Name == "" || !strings.Contains(text.Stdout, r.Name) || r.Status != "ok" && r.Remedy == "" {
				t.Errorf("%+v does not fit:\n%s", r, text.Stdout)
			}
		}
	}
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	for args, phrase := range map[string]string{
		"rewind":                           "unknown command",
		"record":                           "name a command",
		"record --loud true":               "unknown flag",
		"record --keyframe-every -1s true": "negative",
		"record --keyframe-every 5 true":   "--keyframe-every",
		"replay":                           "name one recording",
		"replay ./a ./b":                   "name one recording",
		"replay word":                      "the store is empty",
		"replay ./absent":                  "absent",
		"replay .":                         manifestName,
		"replay --memory 12 ./a":           "unit",
		"show":                             "name one recording",
		"show ./absent":                    "absent",
		"doctor extra":                     "extra",
	} {
		t.Run(args, func(t *testing.T) {
			r := e2etest.Command{Dir: e2etest.Dir(t)}.Reprise(t, strings.Fields(args)...).Run(t)
			checkRefusal(t, r, phrase)
			if r.Stdout != "" {
				t.Errorf("stdout has %q", r.Stdout)
			}
		})
	}
}

func TestCommandCannotStart(t *testing.T) {
	t.Parallel()
	programs := e2etest.Dir(t)
	program := readFile(t, e2etest.C(t, e2etest.Glibc, "testdata/input.c"))
	for name, content := range map[string]string{
		"text":           "not a program\n",
		"no-interpreter": "#!/no/such/interpreter\n",
		"no-loader":      strings.Replace(program, "/ld-linux", "/no-linux", 1),
		"cut-short":      program[:40],
	} {
		must(t, os.WriteFile(filepath.Join(programs, name), []byte(content), 0o755))
	}
	must(t, os.WriteFile(filepath.Join(programs, "not-executable"), []byte(program), 0o644))
	must(t, os.Mkdir(filepath.Join(programs, "folder"), 0o755))

	for _, name := range []string{
		"not-in-path", "./absent", "./text", "./no-interpreter", "./no-loader", "./cut-short", "./not-executable", "./folder",
	} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			dir, r := e2etest.Command{Args: []string{name}, Dir: programs}.Record(t)
			checkRefusal(t, r, "cannot start "+name)
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("the recording's folder keeps %v", left)
			}
		})
	}
}

func TestOutputFolderIsNotEmpty(t *testing.T) {
	t.Parallel()
	precious := fileWith(t, "precious").Name()
	r := e2etest.Cmd("echo", "ran").Recorded(t, filepath.Dir(precious)).Run(t)
	checkRefusal(t, r, "empty")
	if r.Stdout != "" || readFile(t, precious) != "precious" || len(parts(t, filepath.Dir(precious))) != 1 {
		t.Errorf("the command ran, or the folder changed: %v", r)
	}
}

func TestDefaultIsTheStore(t *testing.T) {
	t.Parallel()
	home := e2etest.Dir(t)
	recorded := e2etest.Command{Env: []string{"REPRISE_HOME=" + home}}.Reprise(t, "record", "echo", "-n", "ran").Run(t)
	_, id, named := strings.Cut(strings.TrimSpace(recorded.Stderr), "reprise replay ")
	if !named {
		t.Fatalf("no recording is named: %v", recorded)
	}
	if info, err := os.Stat(filepath.Join(home, "store")); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is not private: %v, %v", info, err)
	}
	checkSame(t, e2etest.Result{Stdout: "ran"}, e2etest.Command{Env: []string{"REPRISE_HOME=" + home}}.Reprise(t, "replay", id).Run(t))
}
