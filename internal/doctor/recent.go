package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

const (
	recentCalls = 200
	maxBuckets  = 20
	maxKeys     = 1000   // of one bucket
	maxEvents   = 100000 // from a request to the first bytes of its object
)

// A source is a bucket that recent calls have read from. Buckets of one name in several stores are
// taken for one.
type source struct {
	keys      []string              // that are referred to
	referring *recording.Invocation // the latest call that does
	copied    string                // the reason, for the latest read that was
}

// RecentBuckets checks the buckets that a store's latest calls have read from.
func RecentBuckets(ctx context.Context, s *store.Store, keep time.Duration) (checks []Check) {
	sources, err := recentSources(ctx, s)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		checks = append(checks, sources[name].check(ctx, s, name, keep))
	}
	if err != nil {
		checks = append(checks, UnknownBuckets(err))
	}
	return checks
}

// UnknownBuckets is the check for a store whose calls cannot be read.
func UnknownBuckets(obstacle error) Check {
	c := untested(obstacle, "Check the store's settings and keys, or name each bucket with --bucket.")
	c.Name = "the buckets of recent calls"
	return c
}

func recentSources(ctx context.Context, s *store.Store) (map[string]*source, error) {
	var ids []string
	for v, err := range s.List(ctx, store.Filter{Limit: recentCalls}) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, v.ID.String())
	}
	sources := map[string]*source{}
	for _, id := range ids {
		v, err := s.Find(ctx, id)
		if err != nil {
			return sources, err
		}
		for _, m := range v.Timeline {
			if m.Kind != recording.MomentObjectRead || m.Object == nil {
				continue
			}
			use := m.Object
			if sources[use.Bucket] == nil && len(sources) < maxBuckets {
				sources[use.Bucket] = &source{}
			}
			switch from := sources[use.Bucket]; {
			case from == nil:
			case use.Copied != "":
				from.copied = cmp.Or(from.copied, use.Copied)
			case use.Size > 0 && len(from.keys) < maxKeys:
				from.keys, from.referring = append(from.keys, use.Key), cmp.Or(from.referring, v)
			}
		}
	}
	maps.DeleteFunc(sources, func(_ string, from *source) bool { return from.referring == nil && from.copied == "" })
	return sources, nil
}

func (from *source) check(ctx context.Context, s *store.Store, name string, keep time.Duration) Check {
	var c Check
	if from.referring == nil {
		reason, remedy, _ := strings.Cut(printable.Text(from.copied), "; ")
		c = warning("what recent calls have read from it was copied: "+reason, cmp.Or(remedy, "See docs/objects.md")+".")
	} else if b, err := openSource(ctx, s, from.referring, name); err != nil {
		c = untested(err, "Name it with --bucket.")
	} else {
		return checkSource(ctx, b, func(prefix string) bool {
			return slices.ContainsFunc(from.keys, func(key string) bool { return strings.HasPrefix(key, prefix) })
		}, keep)
	}
	c.Name = "bucket " + printable.Text(name)
	return c
}

// openSource finds a reference to the bucket, since only that knows its store and the credentials.
func openSource(ctx context.Context, s *store.Store, v *recording.Invocation, name string) (*objects.Bucket, error) {
	r, err := s.Recording(ctx, v.Recording)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	read := v.Timeline[slices.IndexFunc(v.Timeline, func(m recording.Moment) bool {
		return m.Kind == recording.MomentObjectRead && m.Object != nil && m.Object.Bucket == name && m.Object.Copied == "" && m.Object.Size > 0
	})]
	log, err := r.OpenLogAt(read.Log, read.Event)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	resolver := objects.NewResolver(r, objects.ResolverOptions{})
	for range maxEvents {
		e, err := log.Next()
		if err != nil {
			break
		}
		for _, effect := range e.Effects {
			if effect.Source.Kind != recording.Object {
				continue
			}
			if b, err := resolver.Bucket(effect.Source.Name); err != nil || b.Name() == name {
				return b, err
			}
		}
	}
	return nil, errors.New("the recording has no reference that says where it is")
}
