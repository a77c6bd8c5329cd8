package sources

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"path"
	"strings"

	"github.com/reprise-faas/reprise/recording"
)

// A map can name any file. Only what looks like code is taken.
var originalEndings = append([]string{".jsx", ".tsx", ".vue", ".svelte", ".coffee"}, scriptEndings...)

// findMap returns the path of the source map that a script names last, or else the map itself, if the
// script holds it.
func findMap(script string, text []byte) (file string, inline []byte) {
	const marker = "# sourceMappingURL="
	at := bytes.LastIndex(text, []byte(marker))
	if at < 0 {
		return "", nil
	}
	address := text[at+len(marker):]
	if end := bytes.IndexAny(address, " \t\r\n*"); end >= 0 {
		address = address[:end]
	}
	if !bytes.HasPrefix(address, []byte("data:")) {
		return resolve(script, string(address)), nil
	}
	_, encoded, _ := bytes.Cut(address, []byte(";base64,"))
	inline, _ = base64.StdEncoding.AppendDecode(nil, encoded) // what is cut short fails as JSON
	return "", inline
}

// resolve returns the path that a URL in a file stands for, or "".
func resolve(file, address string) string {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Scheme != "" && u.Scheme != "file" || u.Host != "" || u.Path == "":
		return ""
	case path.IsAbs(u.Path):
		return path.Clean(u.Path)
	}
	return path.Join(path.Dir(file), u.Path)
}

// presence is a JSON value of which only that is kept.
type presence bool

func (p *presence) UnmarshalJSON(value []byte) error {
	*p = string(value) != "null"
	return nil
}

// originals returns the user's files that a source map names and does not hold. ok is false if the
// text is no source map.
func originals(file string, text []byte) (paths []string, ok bool) {
	// Arrays drop what is beyond them, which bounds the memory.
	var m struct {
		Version        int
		SourceRoot     string
		Sources        [recording.MaxTexts]string
		SourcesContent [recording.MaxTexts]presence
	}
	const version, maxRoot = 3, 4096
	if json.Unmarshal(text, &m) != nil || m.Version != version || len(m.SourceRoot) > maxRoot {
		return nil, false
	}
	if m.SourceRoot != "" && !strings.HasSuffix(m.SourceRoot, "/") {
		m.SourceRoot += "/"
	}
	for i, source := range m.Sources {
		if source == "" || m.SourcesContent[i] {
			continue
		}
		if original := resolve(file, m.SourceRoot+source); hasEnding(original, originalEndings) && !isIn(original, nodeLibraries) {
			paths = append(paths, original)
		}
	}
	return paths, true
}
