package objects

import (
	"context"
	"errors"

	"github.com/reprise-faas/reprise/recording"
)

// ResolverOptions adjust a Resolver.
type ResolverOptions struct {
	// Environ is that of the user who replays, for the REPRISE_S3_ variables. Nil means os.Environ().
	Environ []string
}

// A Resolver reads a recording's Object sources. It is safe for concurrent use.
type Resolver struct{}

// NewResolver returns a Resolver. It touches no network until it is read from.
func NewResolver(*recording.Recording, ResolverOptions) *Resolver { return &Resolver{} }

// ReadAt fills p from the Object source with the given name.
func (r *Resolver) ReadAt(ctx context.Context, name string, p []byte, offset uint64) error {
	return errors.ErrUnsupported
}

// Close releases the connections.
func (r *Resolver) Close() error { return nil }
