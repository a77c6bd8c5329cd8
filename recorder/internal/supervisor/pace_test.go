//go:build linux && amd64

package supervisor

import (
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/stub"
	"github.com/reprise-faas/reprise/recording"
)

func TestKeyframesAreSpacedByReplayTime(t *testing.T) {
	const spacing = 2 * time.Second
	for name, c := range map[string]struct {
		computed, waited time.Duration
		object           uint64
		serves, busy     bool
		want             uint32
	}{
		"waiting costs a replay nothing":   {time.Second, time.Hour, 0, true, false, 0},
		"due":                              {spacing, 0, 0, true, false, stub.KeyframeAfterResponse},
		"not during a long call":           {10 * spacing, 0, 0, true, true, stub.KeyframeAfterResponse},
		"work between calls":               {10 * spacing, 0, 0, true, false, stub.KeyframeNow},
		"no server":                        {10 * spacing, 0, 0, false, false, 0},
		"large objects":                    {10 * spacing, 0, 100 << 20, true, true, 0},
		"large objects, in the end":        {mostStretch + spacing, 0, 100 << 30, true, true, stub.KeyframeAfterResponse},
		"retention needs chapters to drop": {0, maxChapterAge, 0, false, false, stub.KeyframeNow},
	} {
		p := newPace(&Config{KeyframeSpacing: spacing}, 0)
		p.listens = c.serves
		p.count(&recording.Event{Kind: recording.Call, Duration: c.waited})
		p.count(&recording.Event{Kind: recording.Call, Time: c.waited + c.computed})
		p.countObject(0, c.object)
		now := c.waited + c.computed
		if got, again := p.wish(now, c.busy), p.wish(now, c.busy); got != c.want || again != 0 {
			t.Errorf("%s: it wishes for %#x and then %#x, want %#x once", name, got, again, c.want)
		}
	}
}

func TestCgroupHeadroom(t *testing.T) {
	root := t.TempDir()
	for path, content := range map[string]string{
		"pod/memory.max": "1000\n", "pod/memory.current": "900\n", "pod/memory.stat": "active_file 20\ninactive_file 30\n",
		"pod/app/memory.max": "max\n", "pod/app/memory.current": "800\n",
		"memory/memory.limit_in_bytes": "500\n", "memory/memory.usage_in_bytes": "400\n",
		"memory/memory.stat": "inactive_file 1\ntotal_inactive_file 7\n",
	} {
		path = filepath.Join(root, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
			t.Fatal("cannot write ", path)
		}
	}
	for memberships, want := range map[string]int64{
		"0::/pod/app\n":                      150,
		"5:memory:/docker/abc\n4:cpu:/pod\n": 107,
		"0::/elsewhere\n":                    math.MaxInt64,
		"nonsense":                           math.MaxInt64,
	} {
		if got := cgroupHeadroom(root, memberships); got != want {
			t.Errorf("%q: got %d, want %d", memberships, got, want)
		}
	}
}
