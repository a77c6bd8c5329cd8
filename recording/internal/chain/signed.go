package chain

import (
	"crypto/sha256"
	"fmt"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

const (
	version = 1
	// maxSigned is the most that a link or a tombstone takes.
	maxSigned = 16 << 20
)

// Label is what a part of this kind is sealed under.
func (k Kind) Label() string {
	return [...]string{Manifest: "manifest", Segment: "segment", Pack: "pack", File: "file", Catalog: "catalog", Witness: "testimony"}[k]
}

// NameFile returns the name under which the file with this SHA-256 is stored.
func NameFile(keys *keyring.Ring, digest string) (FileName, error) {
	name, err := keys.Name("file", []byte(digest))
	return FileName(name[:]), err
}

// Sign returns the link's stored form, and sets its Hash and Size.
func (l *Link) Sign(keys *keyring.Ring) ([]byte, error) {
	stored, err := sign(keys, "link", l.Recording, l.encode)
	l.Hash, l.Size = sha256.Sum256(stored), int64(len(stored))
	return stored, err
}

// ParseLink checks the signature of a recording's link, and decodes it.
func ParseLink(keys *keyring.Ring, id uuid.UUID, stored []byte) (*Link, error) {
	l := &Link{Recording: id, Hash: sha256.Sum256(stored), Size: int64(len(stored))}
	if err := parse(keys, "link", id, stored, l.decode); err != nil {
		return nil, err
	}
	return l, nil
}

// Sign returns the tombstone's stored form, and sets its Hash.
func (t *Tombstone) Sign(keys *keyring.Ring) ([]byte, error) {
	stored, err := sign(keys, "tombstone", t.Recording, t.encode)
	t.Hash = sha256.Sum256(stored)
	return stored, err
}

// ParseTombstone checks the signature of a recording's tombstone, and decodes it.
func ParseTombstone(keys *keyring.Ring, id uuid.UUID, stored []byte) (*Tombstone, error) {
	t := &Tombstone{Recording: id, Hash: sha256.Sum256(stored)}
	if err := parse(keys, "tombstone", id, stored, t.decode); err != nil {
		return nil, err
	}
	return t, nil
}

// sign puts the recording's id in the label, where it binds the signature and takes no space.
func sign(keys *keyring.Ring, kind string, id uuid.UUID, encode func(*encoder)) ([]byte, error) {
	e := encoder{version}
	encode(&e)
	if len(e)+keyring.SignatureSize > maxSigned {
		return nil, fmt.Errorf("a %s would take over %d MiB", kind, maxSigned>>20)
	}
	signature, err := keys.Sign(kind+" "+id.String(), e)
	return append(e, signature...), err
}

func parse(keys *keyring.Ring, kind string, id uuid.UUID, stored []byte, decode func(*decoder)) error {
	size := len(stored) - keyring.SignatureSize
	if size < 1 {
		return fmt.Errorf("%w: it is cut short", ErrDamaged)
	}
	if _, err := keys.Verify(kind+" "+id.String(), stored[:size], stored[size:]); err != nil {
		return err
	}
	if stored[0] != version {
		return fmt.Errorf("it is %w, version %d; upgrade reprise", recording.ErrNewerFormat, stored[0])
	}
	d := decoder{rest: stored[1:size]}
	decode(&d)
	if err := d.finish(); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}
