package store

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// BenchmarkLs times the whole process over a million calls, with an index that is up to date. It also
// reports what making that index costs. It needs 2 GB, and is quickest to set up with TMPDIR in memory.
func BenchmarkLs(b *testing.B) {
	const calls = 1_000_000
	program := filepath.Join(b.TempDir(), "reprise")
	if output, err := exec.Command("go", "build", "-o", program, "../../cmd/reprise").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	for _, commits := range []int{500, 100_000} {
		b.Run(fmt.Sprint(commits, "-commits"), func(b *testing.B) {
			s := openListed(b, Config{})
			server := s.serve("shop", time.Now().Add(-time.Hour))
			var old *recording.Invocation
			for i := 1; i <= calls; i++ {
				status := 200
				if i%20_000 == 0 { // so that the 50 rows of --failed lie far apart
					status = 500
				}
				if call := server.call(status); i == 1000 {
					old = call
				}
				if i%(calls/commits) == 0 {
					server.commit()
				}
			}
			server.close()
			ls := func(b *testing.B, rows int, args ...string) {
				var cpu time.Duration
				for b.Loop() {
					if rows < 0 {
						listedCheck(b, os.RemoveAll(filepath.Join(s.config.Home, "index")))
					}
					cmd := exec.Command(program, append([]string{"ls", "--json"}, args...)...)
					cmd.Env = []string{"REPRISE_HOME=" + s.config.Home}
					output, err := cmd.Output()
					if got := bytes.Count(output, []byte("\n")); err != nil || got != max(rows, -rows) {
						b.Fatalf("%d rows, %v", got, err)
					}
					cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				}
				b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
			}
			b.Run("rebuild", func(b *testing.B) { ls(b, -50) })
			listedCheck(b, s.Sync(b.Context()))
			b.Run("open", func(b *testing.B) {
				for b.Loop() {
					r := openListed(b, Config{Home: s.config.Home}).open(server)
					_, err := r.Origin(1, 2*calls)
					if last, end := readOn(r, 2*calls); err != nil || end != io.EOF {
						b.Fatal(last, end, err)
					}
				}
			})
			receipt := old.Timeline[0].Text[strings.LastIndex(old.Timeline[0].Text, " ")+1:]
			for _, c := range []struct {
				name string
				rows int
				args []string
			}{
				{"newest", 50, nil},
				{"id", 1, []string{old.ID.String()}},
				{"prefix", 1, []string{old.ID.String()[:13]}},
				{"call-id", 1, []string{old.CallID}},
				{"trace", 1, []string{"--trace", old.Traceparent[3:35]}},
				{"failed", 50, []string{"--function", "shop", "--failed"}},
				{"status", 0, []string{"--status", "4xx"}},
				{"slower-than", 0, []string{"--slower-than", "1s"}},
				{"around", 50, []string{"--around", old.Started.Format(time.RFC3339Nano)}},
				{"path", 1, []string{"--path", old.Target}},
				{"glob", 0, []string{"--path", "/orders/*/refund"}},
				{"grep", 1, []string{"--grep", receipt}},
				{"grep-any-case", 0, []string{"--grep", "(?i)traceback|timed? ?out"}},
			} {
				b.Run(c.name, func(b *testing.B) { ls(b, c.rows, c.args...) })
			}
		})
	}
}
