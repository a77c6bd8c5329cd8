package imagebuild

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const someRequirements = "# tools\r\nboto3 >=1 \\\n  --hash=sha256:00  # pinned\n-r more.txt\n--index-url x\n\nPillow"

func TestParseRequirements(t *testing.T) {
	found, includes, err := parseRequirements(someRequirements, "f")
	if err != nil || !slices.Equal(found, []requirement{{"boto3 >=1", "f:3"}, {"Pillow", "f:7"}}) || !slices.Equal(includes, []string{"more.txt"}) {
		t.Errorf("got %q, %q, %v", found, includes, err)
	}
}

func FuzzParseRequirements(f *testing.F) {
	f.Add(someRequirements)
	f.Fuzz(func(t *testing.T, text string) {
		found, _, _ := parseRequirements(text, "f")
		for _, r := range found {
			if r.Text == "" || r.Text[0] == '-' || strings.ContainsAny(r.Text, "\r\n") {
				t.Errorf("%q is taken for a package", r.Text)
			}
		}
	})
}

func FuzzPathOf(f *testing.F) {
	for _, name := range []string{"a", "host:5000/a/b:c", "../a", "a:..", "a/../../b"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if path, err := PathOf("/home", name); err == nil && filepath.Dir(filepath.Dir(path)) != "/home/images" {
			t.Errorf("%q leads to %s", name, path)
		}
	})
}
