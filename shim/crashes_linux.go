package shim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/reprise-faas/reprise/internal/controls"
)

// A container that fails soon after its start counts twice as much as one that a call has brought down,
// which may well be the handler's own bug, and worth recording.
const (
	loopScore  = 6
	startScore = 2
	callScore  = 1

	shortLife   = 30 * time.Second
	historyLife = 7 * 24 * time.Hour
)

// A life is how one container went.
type life struct {
	recorded, failed bool
	called, answered bool // as far as it was recorded
	length           time.Duration
}

// A crashHistory finds out whether a version of a function crashes only under the stub. It is a file,
// since each container has a shim of its own. Two that end at once may lose a count, which does no harm.
type crashHistory struct {
	home    string
	scope   controls.Scope
	version string
}

type tally struct {
	Score    int  `json:"score"`
	Answered bool `json:"answered"` // it has worked under the stub
	Looped   bool `json:"looped"`
}

// after returns the tally with one more life.
func (t tally) after(l life) tally {
	switch {
	case l.answered:
		return tally{Answered: true}
	case !l.failed:
	case !l.recorded && l.length < shortLife: // so the stub is not to blame
		return tally{Answered: t.Answered}
	case l.called && !t.Answered:
		t.Score += callScore
	case l.recorded && !l.called && l.length < shortLife:
		t.Score += startScore
	}
	if t.Score >= loopScore {
		t.Score, t.Looped = 0, true
	}
	return t
}

func (h *crashHistory) path() string {
	return filepath.Join(h.home, "crashes", fmt.Sprintf("%x.json", sha256.Sum256(fmt.Appendf(nil, "%q %q", h.scope, h.version))))
}

func (h *crashHistory) load() (t tally) {
	if text, err := os.ReadFile(h.path()); err != nil || json.Unmarshal(text, &t) != nil {
		return tally{}
	}
	return t
}

func (h *crashHistory) save(t tally) error {
	dir := filepath.Dir(h.path())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > historyLife {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		}
	}
	text, _ := json.Marshal(t)
	return os.WriteFile(h.path(), text, 0o600)
}

// loop returns why the version is to start without the stub, or "". The operator's rule has the last word.
func (h *crashHistory) loop() (reason string) {
	rules, _ := controls.Load(h.home) // the function comes first
	reason = rules.CrashLoop(h.scope)
	switch t := h.load(); {
	case t.Looped && reason == "":
		_ = h.save(tally{Answered: t.Answered})
	case !t.Looped && reason != "": // it was another version's
		_ = h.setRule("")
		return ""
	}
	return reason
}

func (h *crashHistory) note(l life, status uint32) error {
	before := h.load()
	now := before.after(l)
	if now == before {
		return nil
	} else if err := h.save(now); err != nil || now.Looped == before.Looped {
		return err
	}
	if !now.Looped {
		return h.setRule("")
	}
	return h.setRule(fmt.Sprintf("it crashed again and again under the stub, last with status %d at %s; `reprise resume` tries again",
		status, time.Now().UTC().Format(time.RFC3339)))
}

func (h *crashHistory) setRule(reason string) error {
	_, err := controls.Change(h.home, func(rules *controls.Rules) { rules.For(h.scope).CrashLoop = reason })
	return err
}
