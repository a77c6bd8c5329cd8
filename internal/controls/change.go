package controls

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// maxRules keeps the file small, since every supervisor reads it all the time.
const maxRules = 1000

// Change edits the rules under a lock, and returns those that are then in force. A reader sees either
// the old ones or the new.
func Change(home string, edit func(*Rules)) (Rules, error) {
	unlock, err := lock(filepath.Join(home, "controls.lock"))
	if err != nil {
		return nil, err
	}
	defer unlock()
	rules, err := Load(home)
	if err != nil {
		return nil, err
	}
	edit(&rules)
	rules = slices.DeleteFunc(rules, func(r Rule) bool { return !r.Paused && r.Share == nil && r.CrashLoop == "" })
	if len(rules) > maxRules {
		return nil, fmt.Errorf("there may be at most %d rules: make one for a whole namespace", maxRules)
	}
	slices.SortFunc(rules, func(a, b Rule) int { return a.compare(b.Scope) })
	return rules, writeJSON(rulesPath(home), append(Rules{}, rules...))
}

// For returns the rule of a scope, which it adds if there is none.
func (rules *Rules) For(scope Scope) *Rule {
	if i := slices.IndexFunc(*rules, func(r Rule) bool { return r.Scope == scope }); i >= 0 {
		return &(*rules)[i]
	}
	*rules = append(*rules, Rule{Scope: scope})
	return &(*rules)[len(*rules)-1]
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// writeJSON replaces a file, whose lock the caller holds.
func writeJSON(path string, value any) error {
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := cmp.Or(json.NewEncoder(f).Encode(value), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = f.Close() }
	if err := lockFile(f); err != nil {
		unlock()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	return unlock, nil
}
