//go:build linux

package imagebuild_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/imagebuild"
)

func TestMain(m *testing.M) { e2etest.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes one with these files. A content that starts with "-> " makes a link.
func folder(t *testing.T, files map[string]string) string {
	dir := filepath.Join(e2etest.Dir(t), "fn")
	check(t, os.Mkdir(dir, 0o755))
	for name, content := range files {
		name = filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			check(t, os.Symlink(target, name))
		} else {
			check(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

func open(t *testing.T, archive string) v1.Image {
	image, err := tarball.ImageFromPath(archive, nil)
	check(t, err)
	return image
}

// contents returns an image's files as folder takes them.
func contents(t *testing.T, archive string) map[string]string {
	flat := mutate.Extract(open(t, archive))
	defer flat.Close()
	files := map[string]string{}
	for r := tar.NewReader(flat); ; {
		h, err := r.Next()
		if err == io.EOF {
			return files
		}
		check(t, err)
		content, err := io.ReadAll(io.LimitReader(r, 1<<10))
		check(t, err)
		if files["/"+h.Name] = string(content); h.Linkname != "" {
			files["/"+h.Name] = "-> " + h.Linkname
		}
	}
}

// run runs an image's entrypoint as its user, with nothing of this machine in sight.
func run(t *testing.T, archive string, env ...string) string {
	t.Helper()
	e2etest.NeedRoot(t)
	image, root := open(t, archive), e2etest.Dir(t)
	layers, err := image.Layers()
	check(t, err)
	for _, layer := range layers {
		untar := exec.Command("tar", "-x", "--numeric-owner", "-C", root)
		untar.Stdin, err = layer.Uncompressed()
		check(t, err)
		check(t, untar.Run())
	}
	check(t, os.WriteFile(root+"/dev/null", nil, 0o644))
	config, err := image.ConfigFile()
	check(t, err)
	if config.Config.User != imagebuild.AppUser {
		t.Fatalf("the user is %q", config.Config.User)
	}
	var stdout, stderr bytes.Buffer
	args := append(config.Config.Entrypoint, config.Config.Cmd...)
	cmd := exec.Cmd{
		Path: args[0], Args: args, Env: append(config.Config.Env, env...), Dir: config.Config.WorkingDir, Stdout: &stdout, Stderr: &stderr,
		SysProcAttr: &syscall.SysProcAttr{Chroot: root, Credential: &syscall.Credential{Uid: 1000, Gid: 1000}},
	}
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, &stdout, &stderr)
	}
	return stdout.String()
}

func TestProgramsRunInTheImage(t *testing.T) {
	archive := filepath.Join(t.TempDir(), "image.tar")
	check(t, imagebuild.Image{
		Programs:   []string{"/bin/sh", "id"},
		Files:      map[string]string{"/bin/list": "/bin/ls", "/data": folder(t, map[string]string{"a/b": ""})},
		Texts:      map[string]string{"/start": "#!/bin/sh\nid -un; list /data/a; echo $WORD >/tmp/x; read w </tmp/x; echo $w"},
		Entrypoint: []string{"/start"}, Env: []string{"WORD=hello"}, User: imagebuild.AppUser, WorkingDir: "/",
	}.Write(archive))
	if got := run(t, archive); got != "app\nb\nhello\n" {
		t.Errorf("got %q", got)
	}
}

func TestLinks(t *testing.T) {
	outside := folder(t, map[string]string{"shared/x": "outside"})
	archive := filepath.Join(t.TempDir(), "image.tar")
	write := func(files map[string]string) error {
		return imagebuild.Image{Files: map[string]string{"/f": folder(t, files)}}.Write(archive)
	}
	check(t, write(map[string]string{"a/x": "inside", "in": "-> a/x", "out": "-> " + outside + "/shared", "broken": "-> nowhere"}))
	files := contents(t, archive)
	for name, want := range map[string]string{"/f/in": "-> a/x", "/f/out/x": "outside", "/f/broken": "-> nowhere"} {
		if files[name] != want {
			t.Errorf("%s is %q, want %q", name, files[name], want)
		}
	}
	if err := write(map[string]string{"up": "-> .."}); err == nil || !strings.Contains(err.Error(), "contain itself") {
		t.Errorf("a link to the parent: %v", err)
	}
	if contents(t, archive)["/f/a/x"] != "inside" {
		t.Error("a failure spoiled the earlier archive")
	}
}

func TestFind(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"f", "matrix:2", "team/f", "example.test:5000/team/f:v1.0"} {
		path, err := imagebuild.PathOf(home, name)
		check(t, err)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, imagebuild.Image{Name: name}.Write(path))
	}
	for name, want := range map[string]bool{
		"f": true, "f:latest": true, "matrix:2": true, "team/f": true, "example.test:5000/team/f:v1.0": true,
		"matrix": false, "f:2": false, "": false, "f:": false, "../images/f": false, "F": false, "/f": false,
	} {
		if _, found := imagebuild.Find(home, name); found != want {
			t.Errorf("%q: found is %t", name, found)
		}
	}
}

func FuzzPathOf(f *testing.F) {
	for _, name := range []string{"f", "a/b:c", "..", "a:..", "a/../..", "h:1/a@sha256:0", ":/"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if path, err := imagebuild.PathOf("/home", name); err == nil && filepath.Dir(filepath.Dir(path)) != "/home/images" {
			t.Errorf("%q is at %s", name, path)
		}
	})
}

func TestAGoImageHasTheSourcesThatItsProgramNames(t *testing.T) {
	dir := folder(t, map[string]string{
		"go.mod": "module example.com/m\n\ngo 1.22\n\nrequire example.com/lib v1.2.3\n\nreplace example.com/lib => ./lib\n",
		"f/handler.go": "package function\n\nimport (\n\t\"net/http\"\n\n\t\"example.com/lib/deep\"\n\t\"example.com/m/part\"\n)\n\n" +
			"func Handle(w http.ResponseWriter, r *http.Request) { part.Do(); deep.Do() }\n",
		"part/part.go":     "package part\n\nfunc Do() { println() }\n",
		"lib/go.mod":       "module example.com/lib\n",
		"lib/deep/deep.go": "package deep\n\nfunc Do() { println() }\n",
	})
	built, err := imagebuild.Function{Source: dir + "/f", Output: filepath.Join(t.TempDir(), "image.tar")}.Build(t.Context())
	check(t, err)
	flat := mutate.Extract(open(t, built.Path))
	defer flat.Close()
	var program []byte
	for r := tar.NewReader(flat); program == nil; {
		h, err := r.Next()
		if check(t, err); h.Name == "home/app/handler" {
			program, err = io.ReadAll(r)
			check(t, err)
		}
	}
	if bytes.Contains(program, []byte(dir)) {
		t.Error("the program names the folder that it was built in")
	}
	files := contents(t, built.Path)
	for _, name := range []string{
		"example.com/m/f/handler.go", "example.com/m/f/reprise-template/main.go", "example.com/m/part/part.go", "example.com/lib@v1.2.3/deep/deep.go",
	} {
		if named, text := bytes.Contains(program, []byte("\x00"+name+"\x00")), files[faas.GoSourceFolder+"/"+name]; !named || text == "" {
			t.Errorf("%s: named %v, with the text %.20q", name, named, text)
		}
	}
}
