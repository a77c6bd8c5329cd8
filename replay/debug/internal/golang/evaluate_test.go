//go:build linux && amd64

package golang

import (
	"debug/dwarf"
	"go/constant"
	"go/token"
	"go/types"
	"testing"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
)

// FuzzExpressions takes the type checker for the judge of those that need no variable.
func FuzzExpressions(f *testing.F) {
	for _, seed := range []string{
		"7 / 2 + 7 % -2", `"a" + "b" < "b" && !(1 > 2.5)`, "^5 &^ 1 << 70 >> 3", "'a' - 1", "1 / 0", "1 << -1", "1e999999999",
		"nil == nil", "*nil", "a.b[0].c", "len()", "cap(1)", "&x", "[]int{1}[0]", "func() {}", "false && x", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		empty := &scope{Program: &Program{}, call: &godwarf.Tree{Entry: &dwarf.Entry{}}}
		got, err := empty.evaluate(expression)
		if err != nil {
			return
		} else if got.Text == "" || got.Text == "unknown" {
			t.Errorf("%q gives %q", expression, got.Text)
		}
		want, err := types.Eval(token.NewFileSet(), nil, token.NoPos, expression)
		if c := want.Value; err == nil && c != nil && c.Kind() < constant.Float && got.Text != c.ExactString() {
			t.Errorf("%q gives %s, want %s", expression, got.Text, c.ExactString())
		}
	})
}
