package recorder

import (
	"time"

	"github.com/reprise-faas/reprise/recording/store"
)

const (
	// SandboxMount is where a container must have a Sandbox's folder. It may be read-only.
	SandboxMount = "/.reprise"
	// Launcher, put before a command in that container, records it with all that it starts. The command
	// keeps its process id, and runs unrecorded if it cannot be recorded.
	Launcher = SandboxMount + "/launch"
)

// SandboxOptions describes a container, and where to record it.
type SandboxOptions struct {
	// Dir is a new folder, in one that no other user can enter. It gets nothing secret.
	Dir string

	Name    string
	Version string   // replicas of one function and version share what they learn about its code
	Command []string // the container's own, for the manifest
	Environ []string // likewise; it has the credentials with which objects are read again
	Secrets []string // further values to mask
	// Directory and Image are for the manifest too.
	Directory, Image string

	Store store.Config // its Home also has the operator's controls, the cache and the default keys
	// HelperEnviron is the environment of the supervisor, with the store's credentials and its retention.
	HelperEnviron []string
	// ObjectStores are the only HOST:PORT that are ever dialled on the guests' word.
	ObjectStores []string

	Rank     float64       // among the function's replicas, from 0 to below 1
	Timeout  time.Duration // after which a call is given up; 0 if that is not known
	TrustIDs bool          // only a provider that sets X-Reprise-Invocation can call it
	// PerCall says that each launched process serves one call, so while recording is paused it can do
	// without the stub.
	PerCall bool

	// Remark, if set, is told of trouble with the recording.
	Remark func(text string)
}

// A Sandbox is one recording, of the processes that go through the Launcher in a container.
//
// Its supervisor is a copy of the calling program, which must begin with RunHelper. That is a child
// process which is never waited for, so the caller has to reap its children, as a shim does.
type Sandbox struct {
	close            func() error
	called, answered bool
}

// OpenSandbox fills the folder, and starts the supervisor.
func OpenSandbox(o SandboxOptions) (*Sandbox, error) { return openSandbox(o) }

// Close completes the recording, and removes the folder. Call it once, when the container's processes have
// ended, and before its cgroup is removed. It waits for a bounded time.
func (s *Sandbox) Close() error { return s.close() }

// Served reports, after Close, whether any call was recorded, and whether any of those got a response.
func (s *Sandbox) Served() (called, answered bool) { return s.called, s.answered }
