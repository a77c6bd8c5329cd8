package store

import (
	"slices"
	"sync"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// These bound what waits to be sealed. A larger job is let in alone.
const (
	queueBytes = 8 << 20
	queueJobs  = 1024
)

// Bulk input comes in full packs. With a new buffer for each, collecting them costs more than sealing them.
const packBufferSize = 1 << 20

var packBuffers = sync.Pool{New: func() any { return new([packBufferSize]byte) }}

func fitsPackBuffer(data []byte) bool {
	return len(data) > packBufferSize/2 && len(data) <= packBufferSize
}

// A job is a part with its content, or a commit.
type job struct {
	part         chain.Part
	data         []byte
	commit, last bool
}

// A queue carries jobs from a Writer's caller to its goroutine.
type queue struct {
	jobs    chan job
	room    sync.Cond // its lock guards the rest
	pending int       // jobs that are not finished
	bytes   int       // of those
}

func newQueue() *queue {
	return &queue{jobs: make(chan job, queueJobs), room: sync.Cond{L: new(sync.Mutex)}}
}

// put waits for room, and then copies the job's data.
func (q *queue) put(j job) {
	q.room.L.Lock()
	for q.pending > 0 && q.bytes+len(j.data) > queueBytes {
		q.room.Wait()
	}
	q.pending, q.bytes = q.pending+1, q.bytes+len(j.data)
	q.room.L.Unlock()
	if fitsPackBuffer(j.data) {
		j.data = append(packBuffers.Get().(*[packBufferSize]byte)[:0], j.data...)
	} else {
		j.data = slices.Clone(j.data)
	}
	q.jobs <- j
}

func (q *queue) finish(j job) {
	if fitsPackBuffer(j.data) {
		packBuffers.Put((*[packBufferSize]byte)(j.data[:packBufferSize]))
	}
	q.room.L.Lock()
	defer q.room.L.Unlock()
	q.pending, q.bytes = q.pending-1, q.bytes-len(j.data)
	q.room.Signal()
}

func (q *queue) close() { close(q.jobs) }
