package recorder

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/cpu"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recorder/internal/supervisor"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// A job is all that a supervisor has to know about a recording. A standby gets a copy.
type job struct {
	ID        uuid.UUID
	Manifest  recording.Manifest
	Environ   []string // the command's
	Forward   objects.Forward
	Rank      float64    // as in SandboxOptions
	Container *container // nil unless the job is a Sandbox's

	Dir                               string
	Store                             store.Config
	Retention                         store.Retention
	CacheDir                          string
	KeyframeInterval, KeyframeSpacing time.Duration
	Helpers                           bool

	Witness bool
	Cgroup  string // that was made for the witness
}

func newJob(o Options) (*job, error) {
	j := &job{
		Environ: slices.DeleteFunc(os.Environ(), isOwnCredential),
		Store:   o.Store, Retention: o.Retention, CacheDir: o.CacheDir, Helpers: o.Helpers,
		KeyframeInterval: o.KeyframeInterval, KeyframeSpacing: o.KeyframeSpacing, Rank: rand.Float64(),
	}
	j.Manifest = newManifest(o.Name, o.Command, mask.Secrets(j.Environ))
	j.Manifest.Directory, _ = os.Getwd() // it may have been removed
	var err error
	if o.Dir != "" {
		j.Dir, err = filepath.Abs(o.Dir)
	} else {
		j.Manifest.Name = cmp.Or(o.Name, os.Getenv("OPENFAAS_NAME"), functionName(o.Command))
		j.ID, err = uuid.NewV7()
	}
	return j, err
}

func newManifest(name string, command, secrets []string) recording.Manifest {
	host, _ := os.Hostname() // or it goes unnamed
	return recording.Manifest{
		Architecture: runtime.GOARCH, CPUFeatures: cpu.Features(),
		Name: name, Command: command, Started: time.Now(), Secrets: secrets, Host: host,
	}
}

// The function has no business with these, and its environment is recorded and exported.
func isOwnCredential(variable string) bool {
	return strings.HasPrefix(variable, "REPRISE_STORE_") || strings.HasPrefix(variable, "REPRISE_KEYS") ||
		strings.HasPrefix(variable, "REPRISE_S3_")
}

var scriptExtensions = []string{".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".php", ".pl", ".sh", ".jar"}

// functionName is "app" for "python3 -u app.py". It is stored in the clear, so it is never taken
// from an argument that is not a file's name.
func functionName(command []string) string {
	for _, word := range command {
		if extension := filepath.Ext(word); slices.Contains(scriptExtensions, extension) {
			if _, err := os.Stat(word); err == nil && filepath.Base(word) != extension {
				return strings.TrimSuffix(filepath.Base(word), extension)
			}
		}
	}
	return filepath.Base(command[0])
}

// supervise returns the job's Config. Call finish once the supervisor has run.
func (j *job) supervise(remark func(string)) (config supervisor.Config, finish func() error) {
	// A supervisor's heap is mostly buffers, which cost next to nothing to collect.
	debug.SetGCPercent(40)
	config = supervisor.Config{
		Recording: j.ID, Function: j.Manifest.Name, Started: j.Manifest.Started, Environ: j.Environ,
		CacheDir: j.CacheDir, KeyframeInterval: j.KeyframeInterval, KeyframeSpacing: j.KeyframeSpacing,
		Forward: j.Forward, Remark: remark, Witness: j.Witness, Cgroup: j.Cgroup,
	}
	config.Timeout = faas.Describe(j.Manifest.Command, j.Environ).Timeout
	if c := j.Container; c != nil {
		config.Timeout, config.TrustIDs, config.PerCall, config.Stores = c.Timeout, c.TrustIDs, c.PerCall, objects.Only(c.ObjectStores)
		config.Version = fmt.Sprintf("%q %q %q", j.Store.Namespace, j.Manifest.Name, c.Version)
	}
	if j.Helpers {
		config.AnalystArgs = []string{analystRole}
	}
	if j.Dir == "" {
		keeper, stopChores := &storekeeper{job: j}, func() {}
		if config.Open = keeper.open; j.Helpers {
			chores := newJanitor(j, remark)
			config.Committed, stopChores = chores.noteCommit, chores.start()
		}
		return config, func() error {
			defer stopChores()
			return keeper.close()
		}
	}
	config.Open = func() (*recording.Writer, supervisor.Catalog, error) {
		writer, err := recording.Reopen(j.Dir)
		return writer, nil, err
	}
	return config, func() error { return nil }
}
