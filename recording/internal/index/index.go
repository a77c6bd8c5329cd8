// Package index finds invocations in a store, and the parts that replay them.
//
// It is a cache. Whatever is missing, damaged or of another version is made again from the store,
// and any number of processes may use it at once. It has two layers.
//
// An SQLite database mirrors what links and tombstones say in the clear: a row for each recording,
// part and catalog, and none for an invocation. Following the chains needs no decryption key.
//
// Whoever has that key also merges each new catalog into blocks: files of a few thousand invocations,
// in the order of their ids, sealed column by column. A search reads only blocks, so its speed does
// not depend on how many commits the calls came in. Callers' data is in these files alone, so that
// erasing it never depends on what SQLite leaves in a page.
package index

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// Options say what is indexed, and where.
type Options struct {
	Dir    string
	Chains *chain.Reader
	// Writing says whether a recording's writer is alive, if this machine knows.
	Writing func(uuid.UUID) (alive, known bool)
	// Stall says why one that is not alive has stopped, if this machine knows.
	Stall func(uuid.UUID) string
	// Silence is how long any other writer may add no link, before it is taken for dead.
	Silence time.Duration
	// Forget destroys what else this machine keeps of a recording, of which something was deleted.
	Forget func(uuid.UUID) error
}

// An Index is safe for concurrent use.
type Index struct {
	options Options
	source  source

	mu     sync.Mutex // is held while the index is brought up to date
	db     *database  // nil until it is used
	noRoom error      // why db is in memory
	key    *secret
}

// New touches nothing yet.
func New(o Options) *Index { return &Index{options: o, source: source{reader: o.Chains}} }

// Close releases the index.
func (x *Index) Close() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.closeDatabase()
}

func (x *Index) closeDatabase() {
	if x.db != nil {
		x.db.close()
	}
	x.db, x.noRoom = nil, nil
}

// Sync brings the index on disk up to date as far as it can, and says what it could not do. It never
// keeps the index in memory instead.
func (x *Index) Sync(ctx context.Context) error {
	var caveats []error
	err := x.look(ctx, false, func(v *View) error {
		caveats = v.Caveats
		return nil
	})
	return errors.Join(append(caveats, err)...)
}

// A View is the index, just after it was brought up to date. It is for one goroutine.
type View struct {
	// Caveats say why the index may lack something that is stored.
	Caveats []error

	index      *Index
	db         *database
	key        *secret // nil without a decryption key
	recordings map[uint32]*recordingView
}

// Look brings the index up to date, and calls f. If f fails because the index was damaged, or changed
// under it, f is called again. If the index cannot be written, one is made in memory.
func (x *Index) Look(ctx context.Context, f func(*View) error) error { return x.look(ctx, true, f) }

// look is urgent if someone waits for an answer. It then gives up on the disk or the bucket sooner.
func (x *Index) look(ctx context.Context, urgent bool, f func(*View) error) (err error) {
	const attempts = 8
	for range attempts {
		var v *View
		if v, err = x.update(ctx, urgent); err == nil {
			err = f(v)
		}
		if err == nil || ctx.Err() != nil || !x.repair(v, err, urgent) {
			break
		}
	}
	if sqliteCode(err) != 0 || isDamage(err) || isNoRoom(err) {
		return fmt.Errorf("the index in %s: %w; it is safe to delete, and needs a writable disk with room", x.options.Dir, err)
	}
	return err
}

// update returns a View even with an error, to be repaired.
func (x *Index) update(ctx context.Context, urgent bool) (v *View, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.db != nil && x.db.replaced() || x.noRoom != nil && !urgent {
		x.closeDatabase()
	}
	if x.db == nil {
		dir := x.options.Dir
		if x.noRoom != nil {
			dir = ""
		}
		db, err := openDatabase(dir)
		if err != nil {
			db.close()
			return &View{db: db}, err
		}
		x.db = db
	}
	v = &View{index: x, db: x.db, recordings: map[uint32]*recordingView{}}
	if x.noRoom != nil {
		v.Caveats = append(v.Caveats, fmt.Errorf("the index is made anew in memory, which is slow, since %s is full, read-only or locked: %w", x.options.Dir, x.noRoom))
	}
	if v.key, err = x.secret(); err != nil {
		return v, err
	}
	if err := v.follow(ctx, urgent); err != nil {
		return v, err
	}
	if err := v.merge(ctx); err != nil {
		return v, err
	}
	if err := x.source.outage(); err != nil {
		v.Caveats = append(v.Caveats, fmt.Errorf("the store cannot be read, so only what this machine knew is shown: %w", err))
	}
	return v, ctx.Err()
}

// repair reports whether another attempt may fare better.
func (x *Index) repair(v *View, err error, urgent bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if lost, ok := errors.AsType[*blockError](err); ok {
		if err = v.recoverFrom(lost); err == nil {
			return true
		}
	}
	if isDamage(err) {
		if x.db == v.db {
			x.db = nil
		}
		if err = v.db.discard(); err == nil {
			return true
		}
	}
	if isNoRoom(err) && urgent && x.noRoom == nil {
		x.closeDatabase()
		x.noRoom = err
		return true
	}
	return errors.Is(err, sql.ErrConnDone) // another goroutine has repaired it
}
