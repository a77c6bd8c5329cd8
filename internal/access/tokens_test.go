package access

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestATokenMakesOnlyWeakerOnes(t *testing.T) {
	tokens := TokensIn(t.TempDir())
	own := Grant{Name: "team", Namespaces: []string{"shop"}, Roles: []Role{Reveal}, Expires: time.Now().Add(time.Hour)}
	team, _, err := tokens.Create(Admin(), own)
	if err != nil {
		t.Fatal(err)
	}
	for name, g := range map[string]Grant{
		"role":      {Namespaces: own.Namespaces, Roles: []Role{Deploy}},
		"namespace": {Namespaces: []string{"shop", "bank"}, Roles: own.Roles},
		"all":       {AllNamespaces: true, Roles: own.Roles},
		"time":      {Namespaces: own.Namespaces, Roles: own.Roles, Expires: own.Expires.Add(time.Second)},
	} {
		g.Name = name
		if _, _, err := tokens.Create(team.Grant, g); !errors.Is(err, ErrExceeds) {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, secret, _ := tokens.Create(team.Grant, Grant{Name: "ci", Namespaces: own.Namespaces, Roles: []Role{List}})
	ci, err := tokens.check(secret)
	if err != nil || !ci.Expires.Equal(own.Expires) || !ci.Allows("shop", List) || ci.Allows("shop", Reveal) || tokens.Revoke(ci, "team") == nil {
		t.Fatalf("%+v, %v", ci, err)
	}
	if text, err := os.ReadFile(filepath.Join(tokens.dir, "team", "ci", tokenFile)); err != nil || strings.Contains(string(text), secret) {
		t.Errorf("the secret is stored, or %v", err)
	}
	_ = tokens.Revoke(Admin(), "team")
	if _, err := tokens.check(secret); !errors.Is(err, ErrUnauthenticated) {
		t.Errorf("it outlives its maker: %v", err)
	}
}

func FuzzCheck(f *testing.F) {
	tokens := TokensIn(f.TempDir())
	if _, _, err := tokens.Create(Admin(), Grant{Name: "a", AllNamespaces: true, Roles: []Role{List}}); err != nil {
		f.Fatal(err)
	}
	for _, secret := range []string{"", "reprise_a_", "reprise_a._x", "reprise_../tokens/a_x", "a"} {
		f.Add(secret)
	}
	f.Fuzz(func(t *testing.T, secret string) {
		if g, err := tokens.check(secret); err == nil || g.Has(List) {
			t.Errorf("%q passes", secret)
		}
	})
}
