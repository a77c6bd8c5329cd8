package index

import (
	"context"
	"crypto/rand"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// version changes with the schema, and with the form of blocks.
const version = 3

//go:embed schema.sql
var schema string

// errDamaged means that the index has to be made again.
var errDamaged = errors.New("the index is damaged, or of another version")

func sqliteCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	return 0
}

// isDamage includes a query that does not fit the tables, and a row that contradicts another.
func isDamage(err error) bool {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT:
		return true
	}
	return errors.Is(err, errDamaged)
}

// errNoRoom means that the index's folder cannot be written to.
var errNoRoom = errors.New("cannot write the index")

func noRoom(err error) error {
	if err != nil {
		return fmt.Errorf("%w: %w", errNoRoom, err)
	}
	return nil
}

func isNoRoom(err error) bool {
	switch sqliteCode(err) {
	case sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_PERM,
		sqlite3.SQLITE_BUSY: // a process that was stopped holds the lock
		return true
	}
	return errors.Is(err, errNoRoom)
}

// A database is one connection, which goroutines take in turn. It is held only for a query or a
// transaction, and never while the store is read, so that no process makes another wait for long.
type database struct {
	shelf shelf
	dir   string      // empty if it is in memory
	file  fs.FileInfo // as it was opened

	mu sync.Mutex
	tx
}

// A tx runs statements. Outside a transaction, each is one.
type tx struct {
	pool       *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// A querier is a database or a transaction.
type querier interface {
	each(query string, args []any, visit func(*sql.Rows) error) error
}

// openDatabase returns the database even with an error, so that it can be discarded.
func openDatabase(dir string) (*database, error) {
	db := &database{dir: dir, shelf: new(memoryShelf)}
	name := ":memory:"
	if dir != "" {
		db.shelf = folderShelf(filepath.Join(dir, "blocks"))
		path, err := filepath.Abs(db.path())
		if err == nil {
			err = os.MkdirAll(dir, 0o700)
		}
		if err != nil {
			return db, noRoom(err)
		}
		name = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
	}
	err := db.connect(name)
	if dir != "" {
		db.file, _ = os.Stat(db.path())
	}
	if err == nil {
		err = db.prepare()
	}
	return db, err
}

func (db *database) path() string { return filepath.Join(db.dir, "index.db") }

func (db *database) connect(name string) (err error) {
	db.statements = map[string]*sql.Stmt{}
	if db.pool, err = sql.Open("sqlite", name); err != nil {
		return err
	}
	db.conn, err = db.pool.Conn(context.Background())
	return err
}

func (db *database) prepare() error {
	err := db.script(`PRAGMA busy_timeout = 5000; PRAGMA synchronous = NORMAL;
		PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 4194304`)
	if err != nil {
		return err
	}
	if found, err := value[int](db, `PRAGMA user_version`); err != nil || found == version {
		return err
	}
	// SQLite does not wait for others when it changes the mode.
	for range 200 {
		if err = db.script(`PRAGMA journal_mode = WAL`); sqliteCode(err) != sqlite3.SQLITE_BUSY {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	return db.write(func(t *tx) error {
		switch found, err := value[int](t, `PRAGMA user_version`); {
		case err != nil || found == version:
			return err
		case found != 0:
			return errDamaged
		}
		return errors.Join(t.script(fmt.Sprintf("%s PRAGMA user_version = %d", schema, version)), db.shelf.sweep(nil))
	})
}

// replaced reports whether another process has discarded the database, or a user has.
func (db *database) replaced() bool {
	if db.dir == "" {
		return false
	}
	now, err := os.Stat(db.path())
	return err != nil || db.file == nil || !os.SameFile(now, db.file)
}

// discard closes the database and deletes it, unless another process has done so first.
func (db *database) discard() error {
	replaced := db.replaced()
	if db.close(); replaced || db.dir == "" {
		return nil
	}
	aside := db.dir + ".old-" + rand.Text()
	err := os.Rename(db.dir, aside)
	if err == nil {
		err = os.RemoveAll(aside)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return noRoom(err)
}

// close has no error to give, since the index holds nothing that cannot be made again.
func (db *database) close() {
	db.mu.Lock()
	defer db.mu.Unlock()
	for _, s := range db.statements {
		s.Close()
	}
	clear(db.statements)
	if db.conn != nil {
		db.conn.Close()
	}
	if db.pool != nil {
		db.pool.Close()
	}
}

// write runs a transaction that excludes all other writers.
func (db *database) write(change func(*tx) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if err := db.exec(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	err := change(&db.tx)
	if err == nil {
		err = db.exec(`COMMIT`)
	}
	if err != nil {
		_ = db.exec(`ROLLBACK`) // some errors have done that already
	}
	return err
}

func (db *database) each(query string, args []any, visit func(*sql.Rows) error) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.tx.each(query, args, visit)
}
