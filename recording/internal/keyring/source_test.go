//go:build unix

package keyring

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func newSource(t *testing.T) Source {
	return Source{Namespace: "default", File: filepath.Join(t.TempDir(), "keys", "default.keys"), Create: true}
}

// Load shares nothing between calls, so goroutines race as processes do.
func TestFirstUse(t *testing.T) {
	s := newSource(t)
	if _, err := Load(Source{Namespace: s.Namespace, File: s.File}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without Create: %v", err)
	}
	rings := make([]*Ring, 16)
	var group sync.WaitGroup
	for i := range rings {
		group.Go(func() { rings[i] = must(Load(s)) })
	}
	group.Wait()
	for _, r := range rings {
		if !sameKeys(r, rings[0]) {
			t.Fatal("the first users have different keys")
		}
	}
	dir := filepath.Dir(s.File)
	if file, folder := must(os.Stat(s.File)).Mode(), must(os.Stat(dir)).Mode().Perm(); file != 0o600 || folder != 0o700 {
		t.Errorf("the file is %v in %v", file, folder)
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestDamagedFileIsKept(t *testing.T) {
	s := newSource(t)
	must(Load(s))
	text := must(os.ReadFile(s.File))
	for _, damaged := range [][]byte{nil, text[:len(text)-30], must(Generate("other"))} {
		must(0, os.WriteFile(s.File, damaged, 0o600))
		_, loadErr := Load(s)
		_, rotateErr := Rotate(s)
		if loadErr == nil || rotateErr == nil || !bytes.Equal(must(os.ReadFile(s.File)), damaged) {
			t.Errorf("%d bytes give %v and %v, or were changed", len(damaged), loadErr, rotateErr)
		}
	}
}

func TestCommand(t *testing.T) {
	for _, command := range []string{"cat testdata/v1.keys; echo noise >&2", "cat testdata/v1.keys; sleep 3 &"} {
		if r, err := Load(Source{Namespace: "default", Command: command}); err != nil || !sameKeys(r, parse(goldenKeys())) {
			t.Errorf("%q gives other keys: %v", command, err)
		}
	}
	for command, want := range map[string]string{
		"cat testdata/v1.keys; echo sealed >&2; exit 3": "exit status 3: sealed",
		"true":     "holds no keys",
		"exec yes": "too long",
	} {
		_, err := Load(Source{Namespace: "default", Command: command})
		wantError(t, err, "keys command", want)
	}
	_, err := Load(Source{Namespace: "default", Command: "exec sleep 60", Timeout: 10 * time.Millisecond})
	wantError(t, err, "did not end within 10ms")
	_, err = Rotate(Source{Namespace: "default", Command: "cat testdata/v1.keys"})
	wantError(t, err, "save them in a file")
}

func TestRotation(t *testing.T) {
	s, data := newSource(t), []byte("data")
	old := must(Load(s))
	sealed, signature := must(old.Seal("label", data)), must(old.Sign("label", data))
	other := must(Generate("other"))
	before := append(must(os.ReadFile(s.File)), other...)
	must(0, os.WriteFile(s.File, before, 0))
	must(0, os.Chmod(s.File, 0o640))
	must(0, os.Symlink(s.File, s.File+".link"))

	var group sync.WaitGroup
	for range 4 {
		group.Go(func() { must(Rotate(Source{Namespace: "default", File: s.File + ".link"})) })
	}
	group.Wait()
	r := must(Load(s))
	if len(r.decrypting) != 5 || len(r.trusted) != 5 {
		t.Errorf("four rotations leave %v", r.List())
	}
	if !bytes.HasPrefix(must(os.ReadFile(s.File)), before) || must(os.Stat(s.File)).Mode() != 0o640 {
		t.Error("the file lost lines, or its mode")
	}
	must(r.Open("label", sealed, 4))
	must(r.Verify("label", data, signature))
	if must(r.Name("kind", data)) != must(old.Name("kind", data)) {
		t.Error("a name changed")
	}
	_, err := old.Open("label", must(r.Seal("label", data)), 4)
	wantError(t, err, "no decryption key "+r.recipientID.String())
	_, err = old.Verify("label", data, must(r.Sign("label", data)))
	wantError(t, err, "no verifying key "+r.signerID.String())
}

func TestRoles(t *testing.T) {
	s, data := newSource(t), []byte("data")
	nodeText := must(AddNode(s, "edge 1"))
	full, node := must(Load(s)), parse(nodeText)
	publicText := full.Public()
	public := parse(publicText)

	must(0, node.CheckRecording())
	sealed, signature := must(node.Seal("label", data)), must(node.Sign("label", data))
	must(full.Open("label", sealed, 4))
	if must(node.Name("kind", data)) != must(full.Name("kind", data)) {
		t.Error("the node has other names")
	}
	for _, r := range []*Ring{full, node, public} {
		must(r.Verify("label", data, must(full.Sign("label", data))))
		if signer := must(r.Verify("label", data, signature)); signer == full.signerID {
			t.Error("the node has no signing key of its own")
		}
		if _, err := r.Open("label", sealed, 4); (err == nil) != (r == full) || r.CanDecrypt() != (r == full) {
			t.Errorf("%v opens with %v", r.List(), err)
		}
	}
	for _, k := range full.keys {
		secret := []byte(k.digits()[:64])
		if k.kind != Trusted && (bytes.Contains(publicText, secret) || k.kind != Naming && bytes.Contains(nodeText, secret)) {
			t.Errorf("the %s is given away", k.kind.noun())
		}
	}

	_, sealErr := public.Seal("label", data)
	_, nameErr := public.Name("kind", data)
	_, signErr := public.Sign("label", data)
	for _, err := range []error{sealErr, nameErr, signErr, public.CheckRecording()} {
		wantError(t, err, "reprise keys node")
	}
	_, err := AddNode(s, "a\nsign 00")
	wantError(t, err, "one line")
	must(0, os.WriteFile(s.File, nodeText, 0))
	_, err = Rotate(s)
	wantError(t, err, "full keys")
}
