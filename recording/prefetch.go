package recording

import (
	"sync"

	"github.com/reprise-faas/reprise/internal/parts"
)

// maxComing bounds the packs that are read ahead, and not yet used.
const maxComing = 32

// Prefetch begins to read what ReadPages will need for an offset. It is only a hint.
func (r *Recording) Prefetch(offset uint64) {
	number := offset >> parts.PackBits
	if _, ok := r.packs[number]; ok || r.coming[number] != nil || len(r.coming) == maxComing {
		return
	}
	read := sync.OnceValues(func() ([]byte, error) { return r.medium.ReadPack(number) })
	r.coming[number] = read
	go func() { _, _ = read() }()
}

func (r *Recording) readPack(number uint64) ([]byte, error) {
	if wait := r.coming[number]; wait != nil {
		delete(r.coming, number)
		return wait()
	}
	return r.medium.ReadPack(number)
}
