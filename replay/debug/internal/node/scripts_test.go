//go:build linux && amd64

package node

import (
	"testing"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

func FuzzSourceMaps(f *testing.F) {
	const sound = `{"version": 3, "sources": ["../a.ts"], "sourcesContent": ["x"], "names": ["n"], "mappings": "AAEAA,gBACA;ACAA"}`
	for _, seed := range []string{
		sound, `{"version": 3, "sections": [{"offset": {"line": 0, "column": 0}, "map": ` + sound + `}]}`,
		`{"version": 3, "sections": [{}]}`, `{"version": 3, "sources": [], "mappings": "ADDDD,CAAA"}`,
		`{"version": 3, "sources": ["a"], "mappings": "AADA,CAAA"}`, `{"version": 3, "sources": ["a"], "mappings": "AAAAD,CAAA"}`, "null", "",
	} {
		f.Add(seed, uint8(0), uint8(0))
	}
	f.Fuzz(func(t *testing.T, content string, line, column uint8) {
		remarks := 0
		p := &Program{scripts: map[string]*script{}, said: map[string]bool{}, Subject: &program.Subject{
			Texts: map[string][]byte{"/app/out/a.js.map": []byte(content)}, Remark: func(string) { remarks++ },
		}}
		s := p.scriptOf(parsedScript{URL: "file:///app/out/a.js", SourceMapURL: "a.js.map"})
		if (s.mapping == nil) != (remarks == 1) {
			t.Errorf("%d remarks, with the map %v", remarks, s.mapping)
		}
		if at, _ := s.placeOf(location{LineNumber: int(line), ColumnNumber: int(column)}); at.line < 1 || at.path == "" {
			t.Errorf("the place is %v", at)
		} else {
			p.Text(at.path)
		}
	})
}
