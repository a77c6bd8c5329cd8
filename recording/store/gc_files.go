package store

import (
	"context"
	"crypto/rand"
	"errors"
	"path"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// damagedDoom is the doom that Verify gives a copy. It stays as long as the copy.
const damagedDoom = chain.Doom + "damaged"

type claim struct {
	recording uuid.UUID
	name      chain.FileName
}

// collectFiles deletes the copies of common files that no link names, and none is about to. See claimCopy
// for the other side.
func (c *collector) collectFiles(ctx context.Context) error {
	claimed, err := c.claims(ctx)
	if err != nil {
		return err
	}
	// Each run has dooms of its own, so that none lifts another's. That of a deleted copy stays for a
	// while: a writer's listing may have seen the copy, and not got to the doom yet.
	doom := chain.Doom + rand.Text()
	var doomed []blob.Entry
	var lastCopy string // its dooms follow it in the listing
	for entry, err := range c.backend.List(ctx, c.layout.Files(), "") {
		name, hash, ok := copyOf(entry)
		if ok {
			lastCopy = entry.Key
		}
		switch {
		case err != nil, entry.Key == lastCopy+damagedDoom:
		case strings.Contains(entry.Key, chain.Doom):
			if c.olderThan(grace, entry.Modified) {
				err = c.remove(ctx, entry)
			}
		case ok && !claimed[name] && c.common[hash] == 0:
			if doomed = append(doomed, entry); !c.dryRun {
				err = c.backend.Put(ctx, entry.Key+doom, strings.NewReader(""), 0)
			}
		}
		if err != nil {
			return err
		}
	}
	if len(doomed) == 0 {
		return nil
	}
	if claimed, err = c.claims(ctx); err != nil {
		return err
	}
	for _, entry := range doomed {
		if name, _, _ := copyOf(entry); claimed[name] {
			entry = blob.Entry{Key: entry.Key + doom}
		}
		err = errors.Join(err, c.remove(ctx, entry))
	}
	return err
}

func copyOf(entry blob.Entry) (chain.FileName, chain.Hash, bool) {
	name, named := chain.ParseFileName(path.Base(path.Dir(entry.Key)))
	hash, hashed := chain.ParseHash(path.Base(entry.Key))
	return name, hash, named && hashed
}

// claims returns the files of which any copy may be in use, and deletes the claims of recordings that
// never arrived.
func (c *collector) claims(ctx context.Context) (map[chain.FileName]bool, error) {
	claimed := map[chain.FileName]bool{}
	err := c.removeIf(ctx, c.layout.Claims(), func(entry blob.Entry) bool {
		id, _ := chain.RecordingOf(path.Dir(entry.Key))
		if _, listed := c.open[id]; !listed && c.olderThan(claimLife, entry.Modified) {
			return true
		}
		if name, ok := chain.ParseFileName(path.Base(entry.Key)); ok && !c.settled[claim{id, name}] {
			claimed[name] = true
		}
		return false
	})
	return claimed, err
}
