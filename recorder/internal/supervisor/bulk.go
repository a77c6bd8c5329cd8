//go:build linux && amd64

package supervisor

import (
	"math/rand/v2"
	"slices"

	"github.com/reprise-faas/reprise/recording"
)

const (
	// minBulk is the size from which input is stored once, however often it comes.
	minBulk = 4096
	// shownInput stays in the log, for those who read the events.
	shownInput = 64

	// Bulk input is cut where its content says, so that its pieces repeat even if it arrives in other
	// portions. They have 3 KiB on average.
	minPiece = 1024
	maxPiece = 16 << 10
	cutBits  = 11
)

var gears = func() (table [256]uint64) {
	random := rand.NewPCG(0, 0)
	for i := range table {
		table[i] = random.Uint64()
	}
	return table
}()

// firstPiece returns the length of data's first piece. The hash forgets all but the last 64 bytes.
func firstPiece(data []byte) int {
	if data = data[:min(len(data), maxPiece)]; len(data) <= minPiece {
		return len(data)
	}
	var hash uint64
	for _, b := range data[minPiece-64 : minPiece] {
		hash = hash<<1 + gears[b]
	}
	// Four bytes at a time take half as long.
	const limit = 1 << (64 - cutBits)
	for rest := data[minPiece:]; len(rest) >= 4; rest = rest[4:] {
		first := hash<<1 + gears[rest[0]]
		second := first<<1 + gears[rest[1]]
		third := second<<1 + gears[rest[2]]
		if hash = third<<1 + gears[rest[3]]; first < limit || second < limit || third < limit || hash < limit {
			return len(data) - len(rest) + 1 + slices.IndexFunc([]uint64{first, second, third, hash}, func(h uint64) bool { return h < limit })
		}
	}
	return len(data)
}

// addInput adds a write to the open event.
func (s *scribe) addInput(address uint64, data []byte) {
	if len(data) < minBulk {
		if len(data) > 0 {
			s.addHere(recording.Write, address, data)
		}
		return
	}
	s.addHere(recording.Write, address, data[:shownInput])
	for address, data = address+shownInput, data[shownInput:]; len(data) > 0; {
		size := firstPiece(data)
		s.addPiece(address, data[:size])
		address, data = address+uint64(size), data[size:]
	}
}

func (s *scribe) addPages(address uint64, data []byte) error {
	if len(data)%recording.PageSize != 0 {
		return errDamaged
	}
	if s.makeRoom(); s.origin != nil {
		s.addOriginPages(address, data)
		return nil
	}
	for at := 0; at < len(data); at += recording.PageSize {
		s.addPiece(address+uint64(at), data[at:][:recording.PageSize])
	}
	return nil
}

// addPiece stores data once.
func (s *scribe) addPiece(address uint64, data []byte) {
	log, size := s.destination(), uint64(len(data))
	if log == nil {
		return
	}
	offset, err := log.AddData(data)
	s.history.archive.check(err)
	if !s.framing {
		s.history.pace.countCopy(size)
	}
	s.addCopy(address, size, offset)
}

// addCopy joins the copies that follow each other in both places.
func (s *scribe) addCopy(address, size, offset uint64) {
	if n := len(s.event.Effects); n > 0 {
		last := &s.event.Effects[n-1]
		if last.Source.Kind == recording.Pages && last.Addr+last.Size == address && last.Offset+last.Size == offset {
			last.Size += size
			return
		}
	}
	f := s.addHere(recording.Copy, address, nil)
	f.Size, f.Offset, f.Source.Kind = size, offset, recording.Pages
}
