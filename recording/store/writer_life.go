package store

import (
	"context"
	"fmt"
	"os"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/filelock"
)

// attend takes the lock that keeps GC from taking a recording for dead while its recorder waits for
// room, with no Writer. If that fails, the next Append tries again. The caller has the writer's lock.
func (s *Store) attend(ctx context.Context, id uuid.UUID) {
	if _, held := s.attending.Load(id); !held {
		if lock, err := filelock.Wait(ctx, s.stateFile(id.String()+recorderLock)); err == nil {
			s.attending.Store(id, lock)
		}
	}
}

func (s *Store) leave(id uuid.UUID) {
	if lock, held := s.attending.LoadAndDelete(id); held {
		lock.(*filelock.Lock).Remove()
	}
}

// attended reports whether a process on this machine is writing a recording, or means to go on with it.
func (s *Store) attended(id uuid.UUID) bool {
	held, _ := filelock.Held(s.stateFile(id.String() + recorderLock))
	return held || s.writerOf(id) == writerAlive
}

// noteExpired tells this machine's writers, which do not read the backend, that a recording is gone.
func (s *Store) noteExpired(id uuid.UUID) error {
	return os.WriteFile(s.stateFile(id.String()+expiredMark), nil, 0o600)
}

func (s *Store) checkNotExpired(id uuid.UUID) error {
	if s.spool != nil {
		if _, err := os.Stat(s.stateFile(id.String() + expiredMark)); err == nil {
			return fmt.Errorf("%w: %s has expired; restart the recorder to begin another", ErrClosed, id)
		}
	}
	return nil
}
