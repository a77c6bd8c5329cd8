// Package settings reads the REPRISE_ variables that every program which uses the store heeds.
package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/reprise-faas/reprise/recording/store"
)

// Limits sets those of the spool and the cache.
func Limits(c *store.Config) error {
	return errors.Join(
		setFromVariable((*Size)(&c.SpoolLimit), "REPRISE_SPOOL_LIMIT"),
		setFromVariable((*Size)(&c.CacheLimit), "REPRISE_CACHE_LIMIT"))
}

// Retention returns the retention in force where no flag says otherwise.
func Retention() (store.Retention, error) {
	r := store.DefaultRetention()
	err := errors.Join(
		setFromVariable((*Age)(&r.MaxAge), "REPRISE_MAX_AGE"),
		setFromVariable((*Age)(&r.KeepFailures), "REPRISE_KEEP_FAILURES"),
		setFromVariable((*Size)(&r.MaxSize), "REPRISE_MAX_SIZE"))
	return r, err
}

// RecorderRetention returns what a recorder applies by itself. Others may share any store but the
// default folder, so there it deletes nothing unless a variable says what to keep.
func RecorderRetention(c store.Config) (store.Retention, error) {
	location, _ := filepath.Abs(c.Location)
	own, _ := filepath.Abs(filepath.Join(c.Home, "store"))
	set := os.Getenv("REPRISE_MAX_AGE") + os.Getenv("REPRISE_KEEP_FAILURES") + os.Getenv("REPRISE_MAX_SIZE")
	if c.Location != "" && location != own && set == "" {
		return store.Retention{}, nil
	}
	return Retention()
}

func setFromVariable(value interface{ Set(string) error }, name string) error {
	if text := os.Getenv(name); text != "" {
		if err := value.Set(text); err != nil {
			return fmt.Errorf("%s is %q: %w", name, text, err)
		}
	}
	return nil
}
