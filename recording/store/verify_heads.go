package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// tombstoneLife is how long the tombstone of a whole recording stays.
const tombstoneLife = 30 * 24 * time.Hour

// A head says that a chain was once at least so long.
type head struct {
	links    uint64
	hash     chain.Hash   // of the last of them, or zero if that is not known
	erasures []chain.Hash // tombstones that were there, and stay as long as the recording
	seen     time.Time
}

// A witness is a head, and where it comes from.
type witness struct {
	head
	source string
}

// The files in which this machine remembers a recording's head are named by its id and one of these.
const (
	writtenHead  = ".written"
	verifiedHead = ".verified"
)

const (
	headVersion = 1
	headSize    = 4 + 1 + 8 + 8 + len(chain.Hash{}) // checksum, version, links, seen, hash
	maxHead     = 1 << 20
)

func (h head) encode() []byte {
	data := []byte{4: headVersion}
	data = binary.BigEndian.AppendUint64(data, h.links)
	data = binary.BigEndian.AppendUint64(data, uint64(h.seen.Unix()))
	data = append(data, h.hash[:]...)
	for _, hash := range h.erasures {
		data = append(data, hash[:]...)
	}
	binary.BigEndian.PutUint32(data, crc32.ChecksumIEEE(data[4:]))
	return data
}

func decodeHead(data []byte) (h head, ok bool) {
	if len(data) < headSize || (len(data)-headSize)%len(h.hash) != 0 ||
		binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[4:]) || data[4] != headVersion {
		return h, false
	}
	h.links, h.seen = binary.BigEndian.Uint64(data[5:]), time.Unix(int64(binary.BigEndian.Uint64(data[13:])), 0)
	h.hash = chain.Hash(data[21:])
	for hash := range slices.Chunk(data[headSize:], len(h.hash)) {
		h.erasures = append(h.erasures, chain.Hash(hash))
	}
	return h, true
}

func (s *Store) headFile(name string) string {
	return filepath.Join(s.config.local("heads"), s.config.Namespace, name)
}

// rememberLink notes a link that has become durable. A failure only costs Verify a witness.
func (s *Store) rememberLink(l *chain.Link) {
	_ = s.saveHead(l.Recording.String()+writtenHead, head{links: l.Sequence + 1, hash: l.Hash, seen: s.now()})
}

// saveHead writes in place and does not wait for the disk, as it runs at every commit. An older head
// is still true, and a torn one fails its checksum.
func (s *Store) saveHead(name string, h head) error {
	if err := os.MkdirAll(s.headFile(""), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(s.headFile(name), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	n, err := file.Write(h.encode())
	return errors.Join(err, file.Truncate(int64(n)), file.Close())
}

func loadHead(name string) (h head, ok bool) {
	file, err := os.Open(name)
	if err != nil {
		return h, false
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, maxHead))
	return decodeHead(data)
}

// heads returns what this machine remembers, and the files that it cannot read.
func (s *Store) heads() (witnesses map[uuid.UUID][]witness, unreadable []string, err error) {
	entries, err := os.ReadDir(s.headFile(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	witnesses = map[uuid.UUID][]witness{}
	for _, entry := range entries {
		name := s.headFile(entry.Name())
		id, named := chain.RecordingOf(entry.Name())
		if h, ok := loadHead(name); ok && named {
			witnesses[id] = append(witnesses[id], witness{h, name})
		} else {
			unreadable = append(unreadable, name)
		}
	}
	return witnesses, unreadable, nil
}

// lapsed reports whether a recording that is gone may have expired, and its last tombstone after it,
// since these witnesses saw it.
func (s *Store) lapsed(witnesses []witness) bool {
	return !slices.ContainsFunc(witnesses, func(w witness) bool {
		return w.links > 0 && (w.seen.IsZero() || s.now().Sub(w.seen) < tombstoneLife)
	})
}

// forgetHeads removes the lapsed heads of recordings other than those given, which are all that exist.
func (s *Store) forgetHeads(existing []uuid.UUID) {
	witnesses, _, _ := s.heads()
	for _, id := range existing {
		delete(witnesses, id)
	}
	for _, gone := range witnesses {
		if s.lapsed(gone) {
			for _, w := range gone {
				os.Remove(w.source)
			}
		}
	}
}

// witnesses returns what this machine knows of each recording, apart from the store and the spool.
func (v *verifier) witnesses() (map[uuid.UUID][]witness, error) {
	witnesses, unreadable, err := v.heads()
	if err != nil {
		return nil, err
	}
	for _, name := range unreadable {
		v.remark("left out " + name + ", which is being written or is damaged")
	}
	indexed, err := v.index.Heads()
	if err != nil {
		v.remark("left out the index, which cannot be read: " + err.Error())
	}
	for _, h := range indexed {
		w := witness{head{links: h.Sequence, hash: h.Previous, seen: h.Time}, v.index.Dir()}
		witnesses[h.Recording] = append(witnesses[h.Recording], w)
	}
	return witnesses, nil
}

// mayHaveExpired reports whether the recording is wholly gone, and nothing recent says that it should not be.
func (c *chainCheck) mayHaveExpired() bool {
	if len(c.tombstones) > 0 || !c.lapsed(c.witnesses) {
		return false
	}
	if slices.ContainsFunc(c.witnesses, func(w witness) bool { return w.links > 0 }) {
		c.remark("recording " + c.id.String() + " is gone, and was last seen here too long ago to tell whether it expired")
	}
	return true
}

// remember makes this machine a witness of a chain that is whole.
func (c *chainCheck) remember() {
	if len(c.found.Problems) > 0 || c.end.Sequence == 0 {
		return
	}
	h := head{links: c.end.Sequence, hash: c.end.Previous, seen: c.now()}
	for _, t := range c.tombstones {
		if t.Reason == chain.Erased {
			h.erasures = append(h.erasures, t.Hash)
		}
	}
	if c.saveHead(c.id.String()+verifiedHead, h) != nil {
		c.remark("cannot write to " + c.headFile("") + ", so the next run will not know how far the recordings went")
	}
}
