package cache

import (
	"testing"

	"github.com/reprise-faas/reprise/replay/internal/distillate"
)

func TestShapesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]distillate.Shape{
		"2M,8": {Size: 2 << 20, Ways: 8}, " 512 KiB, 4": {Size: 512 << 10, Ways: 4}, "1.25MB:20": {Size: 1280 << 10, Ways: 20},
		"65536": {Size: 64 << 10, Ways: 16}, "1,5M": {}, "M,8": {}, "-1M": {}, "1M,8,64": {},
	} {
		if c, err := (Model{L2: text}).config(); (err != nil) != (want.Size == 0) || err == nil && c.Shapes[distillate.L2] != want {
			t.Errorf("%q gives %+v, %v", text, c.Shapes[distillate.L2], err)
		}
	}
	if c, err := Usual().config(); c != distillate.Usual() || err != nil {
		t.Errorf("the usual model is read as %+v, %v", c, err)
	}
}

func FuzzModel(f *testing.F) {
	f.Add("48K,12", "env:KEY", 64)
	f.Fuzz(func(t *testing.T, shape, name string, line int) {
		if c, err := (Model{L1d: shape, L3: "1M", Line: line}).config(); err == nil {
			h := distillate.NewHierarchy(c)
			if _ = h.Project([]distillate.Record{{Addr: 1 << 40, Size: 1, Kind: distillate.Read}}); h.Tallies[distillate.L3].Misses != 1 {
				t.Fatalf("%+v has %+v", c, h.Tallies)
			}
		}
		if secrets, err := parseSecrets([]string{name}); err == nil && secrets[0].name == "" {
			t.Fatalf("%q is taken for a secret with no name", name)
		}
	})
}
