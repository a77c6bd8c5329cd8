package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// MakeKeys makes the default key file, if that is to be used and does not exist. Open does so too.
func MakeKeys(c Config) error {
	c, err := c.complete()
	if err == nil && c.keySource().Create {
		_, err = c.loadKeys()
	}
	return err
}

func (c Config) loadKeys() (*keyring.Ring, error) {
	source := c.keySource()
	mayCreate := source.Create
	source.Create = false
	ring, err := keyring.Load(source)
	if !mayCreate || !errors.Is(err, fs.ErrNotExist) {
		return ring, err
	}
	if c.ExistingKeys {
		if _, absent := os.Stat(c.Location); c.Location == c.defaultLocation() && absent != nil {
			return nil, errEmpty
		}
		return nil, missf("this machine has no keys for namespace %s, as %s does not exist; name their file with --keys", c.Namespace, source.File)
	}
	if ring, err = keyring.Load(c.keySource()); err == nil && c.Remark != nil && c.Location != c.defaultLocation() {
		c.Remark(fmt.Sprintf("made new keys in %s; keep a copy, as nothing recorded with them can be read without them, "+
			"and give them to other machines with REPRISE_KEYS", source.File))
	}
	return ring, err
}

// refusalMemory spares the store a reading of every recording's first link at each attempt to upload.
const refusalMemory = 10 * time.Minute

// A keyVerdict is what checkKeys last found.
type keyVerdict struct {
	sync.Mutex
	at      time.Time
	refusal error
}

// checkKeys refuses keys that nobody named, if the namespace has recordings and they signed none. This
// machine has then made its own by mistake, and no other could read or verify what it uploads.
func (p *spool) checkKeys(ctx context.Context) error {
	s, v := p.store, &p.verdict
	source := s.config.keySource()
	v.Lock()
	defer v.Unlock()
	if !source.Create || !v.at.IsZero() && (v.refusal == nil || s.now().Sub(v.at) < refusalMemory) {
		return v.refusal
	}
	ids, err := s.far().Recordings(ctx)
	if err != nil {
		return err
	}
	var refusal error
	for _, id := range slices.Backward(ids) {
		_, err := s.far().Link(ctx, id, 0)
		if err == nil {
			refusal = nil
			break
		} else if _, unknown := errors.AsType[*keyring.MissingError](err); unknown {
			refusal = fmt.Errorf("namespace %s was recorded with other keys than this machine's own in %s; "+
				"set REPRISE_KEYS to the namespace's keys and remove %s/%s, or choose another --namespace",
				s.config.Namespace, source.File, s.config.local("spool"), s.layout.Chains())
		} else if !errors.Is(err, blob.ErrNotFound) && !refused(err) {
			return err
		}
	}
	v.at, v.refusal = s.now(), refusal
	return refusal
}
