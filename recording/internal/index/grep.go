package index

import (
	"bytes"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

// A grep finds the rows in which a log line matches. A regular expression takes about a
// microsecond for a line, so it sees only those rows that hold the words which any match must.
type grep struct {
	pattern *regexp.Regexp
	needs   []choice // the most telling first
}

// A choice is words of which a match holds at least one.
type choice []word

type word struct {
	text    []byte
	anyCase bool // text is in lower case
}

func newGrep(pattern *regexp.Regexp) *grep {
	g := &grep{pattern: pattern}
	if tree, err := syntax.Parse(pattern.String(), syntax.Perl); err == nil {
		g.needs = needs(tree)
	}
	return g
}

func needs(re *syntax.Regexp) (all []choice) {
	switch re.Op {
	case syntax.OpLiteral:
		return literalNeeds(re)
	case syntax.OpCapture, syntax.OpPlus:
		return needs(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return needs(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			all = append(all, needs(sub)...)
		}
		return longestFirst(all)
	case syntax.OpAlternate:
		var either choice
		for _, sub := range re.Sub {
			branch := needs(sub)
			if len(branch) == 0 {
				return nil
			}
			either = append(either, branch[0]...)
		}
		return []choice{either}
	}
	return nil
}

// literalNeeds leaves out the characters that match other bytes than their own, or than their
// capital in ASCII: k matches the Kelvin sign, and s the long s.
func literalNeeds(re *syntax.Regexp) (all []choice) {
	anyCase := re.Flags&syntax.FoldCase != 0
	for text := range strings.FieldsFuncSeq(string(re.Rune), func(r rune) bool {
		return r == utf8.RuneError || anyCase && (r >= utf8.RuneSelf || strings.ContainsRune("KSks", r))
	}) {
		if anyCase {
			text = strings.ToLower(text)
		}
		all = append(all, choice{{[]byte(text), anyCase}})
	}
	return longestFirst(all)
}

func longestFirst(all []choice) []choice {
	shortest := func(c choice) int {
		return len(slices.MinFunc(c, func(a, b word) int { return len(a.text) - len(b.text) }).text)
	}
	slices.SortStableFunc(all, func(a, b choice) int { return shortest(b) - shortest(a) })
	return all
}

// grepSpace is memory that one goroutine reuses from table to table.
type grepSpace struct {
	lower []byte
	found []bool
}

// narrow keeps the rows that have a matching line.
func (g *grep) narrow(rows []int32, lines catalog.Texts, space *grepSpace) []int32 {
	const few = 8 // rows, for which the expression is quicker than a pass over all
	space.lower = space.lower[:0]
	for _, words := range g.needs {
		if len(rows) <= few {
			break
		}
		space.found = slices.Grow(space.found[:0], len(lines.Ends))[:len(lines.Ends)]
		clear(space.found)
		for _, w := range words {
			data := lines.Data
			if w.anyCase {
				data = space.lowered(data)
			}
			markRows(space.found, catalog.Texts{Data: data, Ends: lines.Ends}, w.text)
		}
		rows = keep(rows, func(row int) bool { return space.found[row] })
	}
	return keep(rows, func(row int) bool {
		for line := range bytes.Lines(lines.At(row)) {
			if g.pattern.Match(line[:len(line)-1]) {
				return true
			}
		}
		return false
	})
}

func (s *grepSpace) lowered(data []byte) []byte {
	if len(s.lower) == 0 {
		s.lower = appendLower(s.lower, data)
	}
	return s.lower
}

// appendLower changes the capitals of ASCII, eight at a time.
func appendLower(dst, src []byte) []byte {
	const ones = 0x0101010101010101
	size := len(dst) + len(src)
	padded := append(append(dst, src...), 0, 0, 0, 0, 0, 0, 0)
	for rest := padded[len(dst):]; len(rest) >= 8; rest = rest[8:] {
		w := little.Uint64(rest)
		low := w & (0x7f * ones)
		capitals := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ w & (0x80 * ones)
		little.PutUint64(rest, w|capitals>>2)
	}
	return padded[:size]
}

// markRows notes each row in whose text the word begins. It skips along by the word's rarest byte.
func markRows(found []bool, texts catalog.Texts, word []byte) {
	data, sample := texts.Data, texts.Data[:min(len(texts.Data), 4096)]
	rare, least := 0, len(sample)
	for i := range word {
		if n := bytes.Count(sample, word[i:i+1]); n < least {
			rare, least = i, n
		}
	}
	for start, row := 0, 0; start+len(word) <= len(data); {
		skipped := bytes.IndexByte(data[start+rare:], word[rare])
		if skipped < 0 {
			return
		}
		if start += skipped; data[start] != word[0] || !bytes.HasPrefix(data[start:], word) {
			start++
			continue
		}
		for texts.Ends[row] <= int64(start) {
			row++
		}
		found[row], start = true, int(texts.Ends[row])
	}
}
