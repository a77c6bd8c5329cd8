package service

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/recording/store"
)

func TestMain(m *testing.M) {
	if ran, _ := runWorker(append(operation.All(), echo{})); !ran {
		os.Exit(m.Run())
	}
}

func newService(t *testing.T) (*Service, func(method, path string) *httptest.ResponseRecorder) {
	t.Setenv("REPRISE_PASSWORD", "password")
	home := t.TempDir()
	authority, _ := access.Open(home)
	s, err := New(Config{Store: store.Config{Home: home}, Authority: authority, MaxReplays: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s, func(method, path string) *httptest.ResponseRecorder {
		w, r := httptest.NewRecorder(), httptest.NewRequest(method, operation.Prefix+path, nil)
		r.SetBasicAuth(access.AdminUser, "password")
		s.ServeHTTP(w, r)
		return w
	}
}

func TestReplaysAreBounded(t *testing.T) {
	s, do := newService(t)
	release, _ := s.takeSlot(t.Context(), operation.Heavy)
	wait := s.slotWait
	s.slotWait = 0
	if w := do("POST", "/invocations/x/replay"); w.Code != http.StatusTooManyRequests || !strings.Contains(w.Body.String(), "limit of 1") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
	s.slotWait = wait
	if w := do("GET", "/invocations"); w.Code != http.StatusOK {
		t.Errorf("a list is held up too: %d %s", w.Code, w.Body)
	}
	release()
	if w := do("POST", "/invocations/x/replay"); w.Code != http.StatusNotFound {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestNothingIsAnsweredThatCannotBeLogged(t *testing.T) {
	s, do := newService(t)
	if err := os.WriteFile(filepath.Join(s.config.Store.Home, "reads"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if w := do("GET", "/invocations"); w.Code != http.StatusInternalServerError || !strings.Contains(w.Body.String(), "log of reads") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestAMisspeltParameterIsRefused(t *testing.T) {
	_, do := newService(t)
	if w := do("DELETE", "/invocations/x?dry-run=true"); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "dryRun") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}
