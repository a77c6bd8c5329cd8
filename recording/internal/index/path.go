package index

import "bytes"

// A pathPattern matches the target of a request.
type pathPattern struct {
	pieces    [][]byte // what lies between its stars
	withQuery bool
}

func newPathPattern(text string) pathPattern {
	pattern := []byte(text)
	return pathPattern{bytes.Split(pattern, []byte("*")), bytes.ContainsRune(pattern, '?')}
}

func (p *pathPattern) match(target []byte) bool {
	rest, ok := bytes.CutPrefix(target, p.pieces[0])
	if !ok || len(p.pieces) == 1 {
		return ok
	}
	if end := bytes.IndexByte(rest, '?'); end >= 0 && !p.withQuery {
		rest = rest[:end]
	}
	last := len(p.pieces) - 1
	rest, ok = bytes.CutSuffix(rest, p.pieces[last])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = bytes.Cut(rest, p.pieces[i])
	}
	return ok
}
