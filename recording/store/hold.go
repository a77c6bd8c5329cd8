package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// ErrHeld means that nothing of a recording may be deleted.
var ErrHeld = errors.New("under a legal hold")

const (
	holdLabel = "hold"
	maxHold   = 1 << 20
)

// A Hold keeps whole recordings from GC and from Erase, until it is released. It is signed, and not secret.
type Hold struct {
	Name   string    `json:"name"` // of the case; several holds may have one
	Placed time.Time `json:"placed"`

	// It is on these recordings. If there are none, it is on all of the function, or of any, that were
	// being written in the period. Without an end, that includes those which are yet to be made.
	Recordings []uuid.UUID `json:"recordings,omitempty"`
	Function   string      `json:"function,omitempty"`
	Since      time.Time   `json:"since,omitzero"`
	Until      time.Time   `json:"until,omitzero"`
}

// CheckHoldName refuses what could not be part of a key in every kind of store.
func CheckHoldName(name string) error {
	if ok, _ := regexp.MatchString(`^[a-z0-9][a-z0-9_-]{0,62}$`, name); !ok {
		return fmt.Errorf("%.70q cannot name a hold: use up to 63 lower-case letters, digits, - and _, as in case-2026-014", name)
	}
	return nil
}

// PlaceHold stores one, where every machine's GC sees it before it next deletes.
func (s *Store) PlaceHold(ctx context.Context, h *Hold) error {
	if err := CheckHoldName(h.Name); err != nil {
		return err
	} else if !h.Until.IsZero() && h.Until.Before(h.Since) {
		return errors.New("the period of the hold ends before it begins")
	}
	h.Placed = s.now().UTC()
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	signature, err := s.keys.Sign(holdLabel, text)
	if err != nil {
		return fmt.Errorf("cannot sign the hold: %w", err)
	}
	stored := append(text, signature...)
	if len(stored) > maxHold {
		return errors.New("the hold names too many recordings; give a function and a period instead")
	}
	return s.backend.Put(ctx, s.holdKey(h.Name, stored), bytes.NewReader(stored), int64(len(stored)))
}

func (s *Store) holdKey(name string, stored []byte) string {
	return fmt.Sprintf("%s%s.%x", s.layout.Holds(), name, sha256.Sum256(stored))
}

// Holds lists them by name. One that cannot be read is an error, as nobody can tell what it is on.
func (s *Store) Holds(ctx context.Context) (list []*Hold, err error) {
	keys, err := listKeys(ctx, s.backend, s.layout.Holds())
	if err != nil {
		return nil, fmt.Errorf("cannot list the legal holds: %w", err)
	}
	for _, key := range keys {
		stored, err := blob.Read(ctx, s.backend, key, maxHold)
		if errors.Is(err, blob.ErrNotFound) {
			continue // it has just been released
		}
		var h *Hold
		if err == nil {
			h, err = parseHold(s.keys, stored)
		}
		if err != nil {
			// This does not wrap: to its callers, damage would be that of a recording, and a reason to delete it.
			return nil, fmt.Errorf("the legal hold %s cannot be read, so nothing may be deleted: %v; "+
				"use the latest keys, or release it and place it again", key, err)
		}
		list = append(list, h)
	}
	return list, nil
}

func parseHold(keys *keyring.Ring, stored []byte) (*Hold, error) {
	size := max(len(stored)-keyring.SignatureSize, 0)
	if _, err := keys.Verify(holdLabel, stored[:size], stored[size:]); err != nil {
		return nil, err
	}
	h := new(Hold)
	return h, json.Unmarshal(stored[:size], h)
}

// ReleaseHold removes all holds with a name, and returns how many those were.
func (s *Store) ReleaseHold(ctx context.Context, name string) (int, error) {
	if err := CheckHoldName(name); err != nil {
		return 0, err
	}
	keys, err := listKeys(ctx, s.backend, s.layout.Holds()+name+".")
	if err == nil && len(keys) == 0 {
		return 0, missf("there is no hold named %s; `reprise hold` lists them", name)
	}
	for _, key := range keys {
		err = errors.Join(err, s.backend.Delete(ctx, key))
	}
	return len(keys), err
}

type holds []*Hold

// on returns one that is on a recording which has been walked, or nil.
func (list holds) on(r *history) *Hold {
	if r.first == nil {
		return nil
	}
	header := r.first.Header
	for _, h := range list {
		named := slices.Contains(h.Recordings, r.id) || slices.Contains(h.Recordings, header.Origin)
		// The links of one that goes on may not have arrived yet.
		inPeriod := (h.Until.IsZero() || !header.Started.After(h.Until)) && (!r.last.Time.Before(h.Since) || r.live())
		if named || len(h.Recordings) == 0 && inPeriod && (h.Function == "" || h.Function == header.Function) {
			return h
		}
	}
	return nil
}

func (h *history) checkNotHeld(ctx context.Context) error {
	list, err := h.Holds(ctx)
	if hold := holds(list).on(h); hold != nil {
		return fmt.Errorf("recording %s is %w, %s; `reprise hold --release %[3]s` ends that", h.id, ErrHeld, hold.Name)
	}
	return err
}
