package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"strings"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// The defaults of a Config.
const (
	DefaultNamespace  = "default"
	DefaultSpoolLimit = 1 << 30
	DefaultCacheLimit = 2 << 30
)

// A Config says where a store is. Only Home is required.
type Config struct {
	Home      string // the data folder, which has the spool, the index and the caches
	Location  string // a folder, or s3://BUCKET/PREFIX?endpoint=URL&region=R; Home/store by default
	Namespace string

	KeysFile    string // by default a file under Home/keys, which is made on first use
	KeysCommand string // run by the shell, to print a key file
	// ExistingKeys keeps Open from making keys. It gives ErrNotFound instead.
	ExistingKeys bool

	SpoolLimit int64 // in bytes, for all writers to this store and namespace
	CacheLimit int64 // likewise

	// Remark, if set, is told what a user should know about an answer, such as that it may be stale.
	Remark func(text string)

	address string // Location, resolved
}

// Check finds what is wrong with the settings themselves. It reads neither the keys nor the store.
func (c Config) Check() error {
	c, err := c.complete()
	if err == nil {
		_, err = blob.Open(c.Location)
	}
	return errors.Join(err, keyring.CheckNamespace(cmp.Or(c.Namespace, DefaultNamespace)))
}

// complete fills in the defaults, and makes paths independent of the working folder.
func (c Config) complete() (_ Config, err error) {
	if c.Home == "" {
		return c, errors.New("there is no data folder: set REPRISE_HOME")
	}
	if c.KeysFile != "" && c.KeysCommand != "" {
		return c, errors.New("both a key file and a keys command are set: choose one of --keys and --keys-command")
	}
	if c.Home, err = filepath.Abs(c.Home); err != nil {
		return c, err
	}
	c.Location = cmp.Or(c.Location, c.defaultLocation())
	if !strings.Contains(c.Location, "://") {
		c.Location, err = filepath.Abs(c.Location)
	}
	c.address, c.Namespace = blob.Resolve(c.Location), cmp.Or(c.Namespace, DefaultNamespace)
	c.SpoolLimit, c.CacheLimit = cmp.Or(c.SpoolLimit, DefaultSpoolLimit), cmp.Or(c.CacheLimit, DefaultCacheLimit)
	return c, err
}

func (c Config) defaultLocation() string { return filepath.Join(c.Home, "store") }

func (c Config) keySource() keyring.Source {
	source := keyring.Source{Namespace: c.Namespace, File: c.KeysFile, Command: c.KeysCommand}
	if c.KeysFile == "" && c.KeysCommand == "" {
		source.File, source.Create = filepath.Join(c.Home, "keys", c.Namespace+".keys"), true
	}
	return source
}

// local returns this store's folder within one of Home's: spool, index or cache. Namespaces share it.
func (c Config) local(folder string) string {
	name := "default"
	if c.Location != c.defaultLocation() {
		digest := sha256.Sum256([]byte(c.address))
		name = hex.EncodeToString(digest[:8])
	}
	return filepath.Join(c.Home, folder, name)
}
