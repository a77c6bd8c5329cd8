package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func TestNewMachineObeysTheMarker(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, p := r.serve()
	p.call()
	f.close()
	r.must(r.AutoGC(r.ctx, DefaultRetention()))
	r.must(r.another(t.TempDir()).AutoGC(r.ctx, Retention{}))
	r.wantReplay(f.calls...)
}

func TestFailedAutoGCPassesItsTurnOn(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, _ := r.serve()
	f.close()
	node := r.another(t.TempDir())
	node.hook(func(op, _ string) error {
		if op == "delete" {
			return errInjected
		}
		return nil
	})
	if err := node.AutoGC(r.ctx, Retention{}); !errors.Is(err, errInjected) {
		t.Fatalf("got %v", err)
	}
	r.must(r.AutoGC(r.ctx, Retention{}))
	if strings.Contains(r.decrypted(), library) {
		t.Error("the next machine did not collect")
	}
}

func TestRecorderThatWaitsForRoomIsNotDead(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	p.call()
	f.commit()
	f.w.Drop()
	r.wait(2 * deadHere)
	r.another(r.config.Home).gc(Retention{})
	f.succeed()
	after := p.call()
	f.close()
	r.wantReplay(after)
}

func TestSpoolOfExpiredRecordingIsDropped(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, p := r.serve()
	f.commit()
	r.spool.close()
	r.must(r.spool.drain(r.ctx, f.subject.ID))
	r.wait(deadElsewhere)
	r.another(t.TempDir()).gc(Retention{})
	p.call()
	f.commit()
	r.must(r.spool.drain(r.ctx, f.subject.ID))
	if left := r.filesIn(filepath.Join(r.config.local("spool"), r.layout.Chains())); len(left) > 0 {
		t.Errorf("%d files stay in the spool", len(left))
	}
	if err := f.sink.Close(); !errors.Is(err, ErrClosed) {
		t.Errorf("the writer gets %v", err)
	}
	if _, err := r.Append(f.subject); !errors.Is(err, ErrClosed) {
		t.Errorf("its heir gets %v", err)
	}
}

func TestUploaderWaitsForAStoreThatIsGone(t *testing.T) {
	r := newRig(t, Config{Location: filepath.Join(t.TempDir(), "store")})
	f, p := r.serve()
	f.commit()
	r.spool.close()
	r.must(r.spool.drain(r.ctx, f.subject.ID))
	p.call()
	f.commit()
	away := r.config.Location + ".away"
	r.must(os.Rename(r.config.Location, away))
	if err := r.spool.drain(r.ctx, f.subject.ID); err == nil {
		t.Fatal("links were uploaded without their predecessors")
	}
	r.must(os.Rename(away, r.config.Location))
	f.close()
	r.another(t.TempDir()).wantReplay(f.calls...)
}

func TestOwnKeysStayOutOfAnothersNamespace(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, _ := r.serve()
	f.close()

	var remarks []string
	c := Config{Home: t.TempDir(), Location: r.config.Location, Remark: func(text string) { remarks = append(remarks, text) }}
	r.must(errors.Join(MakeKeys(c), MakeKeys(c)))
	if len(remarks) != 1 || !strings.Contains(remarks[0], c.Home) {
		t.Errorf("remarks: %q", remarks)
	}
	c.Remark = nil
	stranger, p := newRig(t, c).serve()
	p.call()
	stranger.close()
	if err := stranger.sink.Unsent(); err == nil || !strings.Contains(err.Error(), "REPRISE_KEYS") {
		t.Errorf("Unsent gives %v", err)
	}
	stranger.wantReplay(stranger.calls...)
	if v := r.wantWhole(); v.Recordings != 1 {
		t.Errorf("got %+v", v)
	}
}

func TestReaderMakesNoKeys(t *testing.T) {
	for location, want := range map[string]string{"": "is empty", t.TempDir(): "--keys"} {
		home := t.TempDir()
		_, err := Open(Config{Home: home, Location: location, ExistingKeys: true})
		if made, _ := os.ReadDir(home); !errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), want) || len(made) > 0 {
			t.Errorf("store %q: got %v, and %v", location, err, made)
		}
	}
}

func TestDamagedCommonFileIsNotAdopted(t *testing.T) {
	r := newRig(t, Config{})
	first, _ := r.serve()
	first.close()
	for path, data := range r.filesIn(filepath.Join(r.config.Location, r.layout.Files())) {
		data[len(data)/2]++
		r.must(os.WriteFile(path, data, 0o600))
	}
	if v, err := r.Verify(r.ctx, VerifyOptions{}); err != nil || v.Whole {
		t.Fatalf("got %+v, %v", v, err)
	}
	r.wait(2 * grace)
	_, err := r.GC(r.ctx, GCOptions{Retention: DefaultRetention()})
	r.must(err)
	second, p := r.serve()
	p.call()
	second.close()
	r.wantReplay(second.calls...)
}

func TestEachEndpointHasItsOwnSpool(t *testing.T) {
	spoolOf := func(location, endpoint string) string {
		t.Setenv("AWS_ENDPOINT_URL_S3", endpoint)
		c, err := Config{Home: "home", Location: location}.complete()
		if err != nil {
			t.Fatal(err)
		}
		return c.local("spool")
	}
	const a, b = "http://127.0.0.1:1", "http://127.0.0.1:2"
	if one := spoolOf("s3://bucket/p", a); one == spoolOf("s3://bucket/p", b) || one != spoolOf("s3://bucket/p/?endpoint="+a, b) {
		t.Error("the spool does not follow the address")
	}
}

func TestDormantRecordingIsPolledRarely(t *testing.T) {
	r := newRig(t, Config{})
	r.wait(-2 * day)
	f, p := r.serve()
	c := p.call()
	f.commit()
	f.w.Drop()
	var polls int
	r.hook(func(_, key string) error {
		if strings.HasPrefix(key, r.layout.Links(f.subject.ID)) {
			polls++
		}
		return nil
	})
	polled := func() bool {
		polls = 0
		_, err := r.Find(r.ctx, c.ID.String())
		r.must(err)
		return polls > 0
	}
	if !polled() || polled() {
		t.Error("it is not polled just once")
	}
	r.must(os.Chtimes(filepath.Join(r.index.Dir(), "polled"), time.Time{}, time.Now().Add(-time.Hour)))
	if !polled() {
		t.Error("it is never polled again")
	}
}

func TestBallastGrowsWithTombstones(t *testing.T) {
	r := newRig(t, Config{})
	f, _ := r.serveAs(Subject{ID: uuid.New()})
	f.close()
	r.gc(Retention{})
	if info, err := os.Stat(r.stateFile(ballastName)); err != nil || info.Size() <= ballastSize {
		t.Errorf("got %v, %v", info, err)
	}
}
