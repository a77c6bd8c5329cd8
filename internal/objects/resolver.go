package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

const (
	maxStreams = 32
	maxClients = 64
	readBuffer = 128 << 10 // for each stream
	// maxSkip is how much is read and dropped, in preference to another request.
	maxSkip = 512 << 10

	attempts   = 4 // without progress
	firstPause = 100 * time.Millisecond
)

// ResolverOptions adjust a Resolver.
type ResolverOptions struct {
	// Environ is that of the user who replays, for the REPRISE_S3_ variables. Nil means os.Environ().
	Environ []string
	// Stores are the only ones that are reached.
	Stores Stores
}

// A Resolver reads a recording's Object sources. It is safe for concurrent use.
//
// It keeps a response open for each range that is being read, as the guest did. So the store sends ahead
// as far as the connection's buffers go, and the requests are as few as the guest's were.
type Resolver struct {
	files   fileWriter
	environ []string
	stores  Stores

	mu      sync.Mutex
	clients *cache[string, *grant] // by the name of their access
	idle    []*stream              // the latest last
	closed  bool
}

type fileWriter interface {
	WriteFile(w io.Writer, name string) (int64, error)
}

// A grant is a client, and whose it is.
type grant struct {
	*client
	offered bool
}

// NewResolver returns a Resolver. It touches no network until it is read from.
func NewResolver(r *recording.Recording, o ResolverOptions) *Resolver { return newResolver(r, o) }

func newResolver(files fileWriter, o ResolverOptions) *Resolver {
	if o.Environ == nil {
		o.Environ = os.Environ()
	}
	return &Resolver{files: files, environ: o.Environ, stores: o.Stores, clients: newCache[string, *grant](maxClients)}
}

// ReadAt fills p from the Object source with the given name. Its errors name the object and a remedy.
func (r *Resolver) ReadAt(ctx context.Context, name string, p []byte, offset uint64) error {
	if len(p) == 0 {
		return nil
	}
	s := r.take(name, offset, len(p))
	if s == nil {
		ref, store, err := r.open(name)
		if err != nil {
			return err
		}
		s = &stream{name: name, reference: ref, store: store}
	}
	for failures := 0; ; {
		n, err := s.readAt(ctx, p, offset)
		if err == nil {
			r.release(s)
			return nil
		}
		s.close()
		if p, offset = p[n:], offset+uint64(n); n > 0 {
			failures = 0
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if failures++; failures == attempts || !passing(err) {
			return s.store.explain(s.reference, err)
		}
		select { // the first time at once: stores hang up on a reader that pauses
		case <-time.After(firstPause * time.Duration((failures-1)*(failures-1))):
		case <-ctx.Done():
		}
	}
}

func (r *Resolver) open(name string) (reference, *grant, error) {
	ref, err := parseReference(name)
	if err != nil {
		return ref, nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if store, ok := r.clients.get(ref.access); ok {
		return ref, store, nil
	}
	var content boundedBuffer
	var a access
	if _, err = r.files.WriteFile(&content, ref.access); err == nil {
		a, err = parseAccess(content)
	}
	if err != nil {
		return ref, nil, fmt.Errorf("cannot read the file that says how to fetch %v: %w", ref, err)
	}
	o, err := offerIn(r.environ)
	if err != nil {
		return ref, nil, err
	}
	a, offered := o.applyTo(a)
	confined, allowed := r.stores.confine(a.route)
	if !allowed {
		return ref, nil, fmt.Errorf("%v lies at %v, which is not one of the operator's object stores; "+
			"the operator can add it, or replay the call from the store itself", ref, a.route)
	}
	a.route = confined
	store := &grant{newClient(a, r.environ), offered}
	store.transport.ReadBufferSize = readBuffer
	r.clients.put(ref.access, store)
	return ref, store, nil
}

// take returns the idle stream that is nearest before offset, or nil.
func (r *Resolver) take(name string, offset uint64, size int) *stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	best := -1
	for i, s := range r.idle {
		if s.reaches(offset, size) && s.name == name && (best < 0 || s.next > r.idle[best].next) {
			best = i
		}
	}
	if best < 0 {
		return nil
	}
	s := r.idle[best]
	r.idle = slices.Delete(r.idle, best, best+1)
	return s
}

func (r *Resolver) release(s *stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.next == s.end || r.closed {
		s.close()
		return
	}
	if r.idle = append(r.idle, s); len(r.idle) > maxStreams {
		r.idle[0].close()
		r.idle = slices.Delete(r.idle, 0, 1)
	}
}

// Close releases the connections.
func (r *Resolver) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.idle {
		s.close()
	}
	for name := range r.clients.entries {
		store, _ := r.clients.get(name)
		store.transport.CloseIdleConnections()
	}
	r.idle, r.closed = nil, true
	return nil
}

func (g *grant) explain(ref reference, err error) error {
	const inTime = "`reprise pin` or `reprise export` copies a call's objects while they exist"
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case refused != nil && refused.gone():
		return fmt.Errorf("%v has been deleted (%v answers with %w), and the recording only refers to it; %s", ref, g.route, err, inTime)
	case refused != nil && refused.denied() && g.offered:
		return fmt.Errorf("%v denies access to %v (%w); REPRISE_S3_ACCESS_KEY and REPRISE_S3_SECRET_KEY "+
			"must be credentials with s3:GetObjectVersion", g.route, ref, err)
	case refused != nil && refused.denied():
		return fmt.Errorf("%v denies the function's credentials access to %v (%w): they have expired or been revoked, "+
			"or the version was deleted; to use your own, set REPRISE_S3_ENDPOINT=%s://%s, REPRISE_S3_ACCESS_KEY and REPRISE_S3_SECRET_KEY",
			g.route, ref, err, g.Scheme, g.Host)
	case passing(err):
		return fmt.Errorf("cannot fetch %v from %v: %w; replay where that store can be reached, or `reprise export` the call there; "+
			"if its address has changed, set REPRISE_S3_ENDPOINT to its URL", ref, g.route, err)
	}
	return fmt.Errorf("cannot fetch %v from %v: %w; %s", ref, g.route, err, inTime)
}

// A boundedBuffer holds an access.
type boundedBuffer []byte

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxAccessSize {
		return 0, errors.New("it is too large")
	}
	*b = append(*b, p...)
	return len(p), nil
}
