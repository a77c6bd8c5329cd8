// Package sandbox is what the gateway needs of the machine that runs replicas.
package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
)

// ErrBadImage marks an error that the deployer has to mend: the image is missing, refused or unusable.
var ErrBadImage = errors.New("the image cannot be used")

// A Runtime starts replicas. It is safe for concurrent use.
type Runtime interface {
	// Fetch makes an image ready to start. A reference names a registry's image or an OCI archive.
	Fetch(ctx context.Context, reference string) (Image, error)
	// Start returns once the container runs, which may be before it listens.
	Start(ctx context.Context, spec Spec) (Replica, error)
	// Prune forgets the images that are not kept, and that no replica runs.
	Prune(ctx context.Context, keep []Image) error
}

// An Image is one that has been fetched. It stays usable after a restart, with its source gone.
type Image struct {
	Digest string   `json:"digest"`
	Args   []string `json:"args"` // its entry point and command
	Env    []string `json:"env"`
}

// A Spec describes a replica.
type Spec struct {
	Namespace, Function string
	Instance            string // unique on the machine
	Image               Image
	ImageName           string   // as it was deployed
	Env                 []string // added to the image's
	Granularity         faas.Granularity
	Snapshots           bool
	Secrets             map[string][]byte // by name

	Memory       int64   // the limit in bytes, or 0
	CPUs         float64 // likewise
	ReadOnlyRoot bool

	// As in shimconfig.Replica.
	Version        string
	Rank           float64
	Timeout        time.Duration
	DispatcherPort int

	// Stdout and Stderr must not block. Nothing is written to them once Done is closed.
	Stdout, Stderr io.Writer
	// Gateway answers the calls that the replica makes to other functions, and only those of this replica.
	Gateway http.Handler
}

// A Replica is a running container. It is safe for concurrent use.
type Replica interface {
	// Dial connects to one of its TCP ports. The connection can be half-closed.
	Dial(ctx context.Context, port int) (*net.TCPConn, error)
	// Memory returns how many bytes it uses.
	Memory() int64
	// CPU returns the time that it has had, in a few microseconds.
	CPU() time.Duration
	// Yield lets it run only while replicas that do not yield leave a CPU free, or ends that.
	Yield(on bool)
	// SetSecret changes the file of a secret that it was started with.
	SetSecret(name string, value []byte) error

	// Done is closed when its first process has ended. Exit is valid from then on.
	Done() <-chan struct{}
	Exit() Exit
	// Stop sends SIGTERM, then SIGKILL after grace, and removes all that the replica had. It must be
	// called even after Done, and returns once the recording is stored.
	Stop(grace time.Duration) error
}

// An Exit says how a replica ended.
type Exit struct {
	Status      int // 128+N after signal N
	OutOfMemory bool
}
