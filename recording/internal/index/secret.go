package index

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

const (
	secretLabel = "index key"
	secretSize  = 32
)

// A secret is the key of an index's blocks. One serves them all, since opening what is sealed to the
// namespace takes longer than searching a block.
type secret struct {
	sealed []byte
	keys   string
	cipher.AEAD
}

func (s *secret) fields() []any { return []any{&s.sealed, &s.keys} }

func storedSecret(q querier) (*secret, error) {
	return one[secret](q, `SELECT sealed, keys FROM secret`)
}

func (s *secret) is(other *secret) bool {
	return s != nil && other != nil && bytes.Equal(s.sealed, other.sealed)
}

// secret returns nil without a decryption key. If one was taken away, all is merged anew, so that
// the index shows nothing that the store would not.
func (x *Index) secret() (s *secret, err error) {
	ring := x.options.Chains.Keys
	if !ring.CanDecrypt() {
		return nil, nil
	}
	var ids []string
	for _, key := range ring.List() {
		if key.Kind == keyring.Decrypt {
			ids = append(ids, key.ID.String())
		}
	}
	keys := strings.Join(ids, " ")
	if s, err = storedSecret(x.db); err != nil || s.is(x.key) {
		return x.key, err
	}
	if s != nil && s.keys == keys && s.open(ring) {
		x.key = s
		return s, nil
	}
	err = x.db.write(func(t *tx) error {
		if s, err = storedSecret(t); err != nil {
			return err
		}
		lost := func(id string) bool { return !slices.Contains(ids, id) }
		if s == nil || slices.ContainsFunc(strings.Fields(s.keys), lost) || !s.open(ring) {
			if s, err = newSecret(ring); err != nil {
				return err
			}
			if err := forgetMerged(t, x.db.shelf); err != nil {
				return err
			}
		}
		if err := t.script(`DELETE FROM secret; UPDATE catalogs SET state = 1 WHERE state > 0 AND state = 2`); err != nil {
			return err
		}
		return t.exec(`INSERT INTO secret VALUES (?, ?)`, s.sealed, keys)
	})
	if err != nil {
		return nil, err
	}
	x.key = s
	return s, nil
}

func newSecret(ring *keyring.Ring) (s *secret, err error) {
	key := make([]byte, secretSize)
	rand.Read(key)
	s = new(secret)
	if s.sealed, err = ring.Seal(secretLabel, key); err != nil {
		return nil, err
	}
	return s, s.use(key)
}

func (s *secret) open(ring *keyring.Ring) bool {
	key, err := ring.Open(secretLabel, s.sealed, secretSize)
	return err == nil && s.use(key) == nil
}

func (s *secret) use(key []byte) error {
	block, err := aes.NewCipher(key)
	if err == nil {
		s.AEAD, err = cipher.NewGCMWithRandomNonce(block)
	}
	return err
}

// forgetMerged destroys all that came from catalogs.
func forgetMerged(t *tx, files shelf) error {
	if err := t.script(`DELETE FROM blocks; DELETE FROM interruptions; UPDATE catalogs SET state = 1 WHERE state = 0`); err != nil {
		return err
	}
	return noRoom(files.sweep(nil))
}

// recoverFrom has the blocks made again, unless the one that was lost has merely been replaced.
func (v *View) recoverFrom(lost *blockError) error {
	return v.db.write(func(t *tx) error {
		listed, err := value[bool](t, `SELECT 1 FROM blocks WHERE name = ?`, lost.name)
		if err != nil || !listed {
			return err
		}
		return forgetMerged(t, v.db.shelf)
	})
}
