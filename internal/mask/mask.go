// Package mask hides secrets in text that is about to be shown.
//
// A secret is known by the name before it (Authorization: …, "password": …, ?token=…), by its own
// shape (a JWT, a private key), or because the caller has named its value. This guards against a
// careless paste. It is no access control: whoever can open a recording can read all of it.
package mask

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Mark stands for a secret.
const Mark = "***"

const (
	minValue   = 6 // a shorter one would be found all over
	minCutOff  = 4 // of a value's start, at the end of a buffer
	maxGiven   = 1024
	maxLearned = 256 // the latest are kept
)

// A Masker also hides the values that it was told. The nil Masker hides nothing.
type Masker struct {
	values []string
	given  int // the rest were learned
}

// New returns a Masker that knows some values.
func New(values ...string) *Masker {
	m := &Masker{}
	for _, value := range values[:min(len(values), maxGiven)] {
		m.add(value)
		m.given = len(m.values)
	}
	return m
}

// Text masks any text: a log line, a body, an HTTP head.
func Text(s string) string { return new(Masker).Text(s) }

// Target masks a URL, or a path and its query.
func Target(s string) string { return new(Masker).Target(s) }

// Text is like the function Text.
func (m *Masker) Text(s string) string {
	if m == nil {
		return s
	}
	return replace(s, m.find(s))
}

// Target is like the function Target.
func (m *Masker) Target(s string) string {
	if m == nil {
		return s
	}
	return replace(s, findParameters(m.find(s), s))
}

// Header masks the value of a header field.
func (m *Masker) Header(name, value string) string {
	if m == nil || value == "" || !secretName(name) {
		return m.Target(value)
	}
	return value[:afterScheme(value)] + Mark
}

// Cover overwrites the secrets in data with asterisks, for where lengths must stay as they are.
// Data may be the start of something longer, and so end in the middle of a secret.
func (m *Masker) Cover(data []byte) {
	if m == nil {
		return
	}
	text := string(data)
	found := m.find(text)
	for _, value := range m.values {
		from := max(0, len(text)-len(value))
		if i := strings.LastIndex(text[from:], value[:minCutOff]); i >= 0 && strings.HasPrefix(value, text[from+i:]) {
			found = append(found, span{from + i, len(text)})
		}
	}
	for _, s := range found {
		for i := s.from; i < s.to; i++ {
			data[i] = '*'
		}
	}
}

// Learn remembers the secrets in a text, so that they are hidden where they are echoed without their names.
func (m *Masker) Learn(s string) {
	if m == nil {
		return
	}
	for _, found := range findParameters(findShapes(findNamed(nil, s), s), s) {
		value := s[found.from:found.to]
		m.add(value)
		if strings.HasSuffix(s[:found.from], "Basic ") {
			plain, _ := base64.StdEncoding.DecodeString(value)
			_, password, _ := strings.Cut(string(plain), ":")
			m.add(password)
		}
		if plain, err := url.QueryUnescape(value); err == nil {
			m.add(plain)
		}
		for cookie := range strings.SplitSeq(value, ";") {
			// A short value is more likely a preference, and the rest are attributes.
			if name, value, _ := strings.Cut(strings.TrimSpace(cookie), "="); secretName(name) || len(value) >= 16 && !strings.ContainsAny(value, " .") {
				m.add(value)
			}
		}
	}
}

// Secrets returns the secrets among variables of the form NAME=value.
func Secrets(environ []string) (secrets []string) {
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		found := []span{{0, len(value)}}
		if !secretName(name) {
			found = findShapes(findNamed(nil, value), value)
		}
		for _, s := range found {
			if s.to-s.from >= minValue {
				secrets = append(secrets, value[s.from:s.to])
			}
		}
	}
	return secrets
}

func (m *Masker) add(value string) {
	if len(value) < minValue {
		return
	}
	quoted := strconv.Quote(value)
	forms := []string{value, url.QueryEscape(value), quoted[1 : len(quoted)-1]}
	// A key that is printed becomes one log line for each of its own.
	forms = slices.AppendSeq(forms, strings.SplitSeq(value, "\n"))
	for _, form := range forms {
		if len(form) < minValue || slices.Contains(m.values, form) {
			continue
		}
		if len(m.values) == m.given+maxLearned {
			m.values = slices.Delete(m.values, m.given, m.given+1)
		}
		m.values = append(m.values, strings.Clone(form))
	}
}

// A span is where a secret lies in a text.
type span struct{ from, to int }

func (m *Masker) find(s string) []span {
	found := findShapes(findNamed(nil, s), s)
	for _, value := range m.values {
		for at := 0; ; {
			i := strings.Index(s[at:], value)
			if i < 0 {
				break
			}
			at += i + len(value)
			found = append(found, span{at - len(value), at})
		}
	}
	return found
}

func replace(s string, found []span) string {
	if len(found) == 0 {
		return s
	}
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	done := 0
	for i, f := range found {
		if i == 0 || f.from > done {
			out.WriteString(s[done:f.from])
			out.WriteString(Mark)
		}
		done = max(done, f.to)
	}
	out.WriteString(s[done:])
	return out.String()
}
