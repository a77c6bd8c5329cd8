package mask

import (
	"net/url"
	"regexp"
	"strings"
)

const maxName = 128

// findNamed finds the values that follow a secret's name, in headers, JSON, forms, XML, command lines
// and the ways in which languages print their maps.
func findNamed(found []span, s string) []span {
	for i := 0; i < len(s); i++ {
		var value span
		switch s[i] {
		case '=', ':':
			if name := nameBefore(s[:i]); secretName(name) {
				value = valueAt(s, i+1, s[i] == ':' && fillsLine(name))
			}
		case '>':
			if name := nameBefore(s[:i]); strings.HasSuffix(s[:i-len(name)], "<") && secretName(name) {
				value = span{i + 1, until(s, i+1, "<")}
			}
		case ' ', ',':
			if name := nameBefore(s[:i]); strings.HasPrefix(name, "--") && secretName(name) {
				value = valueAt(s, i+1, false)
			}
		}
		if value.to > value.from {
			found, i = append(found, value), value.to-1
		}
	}
	return found
}

// nameBefore returns the name with which s ends, but for quotes and brackets.
func nameBefore(s string) string {
	s = strings.TrimRight(s[max(0, len(s)-maxName):], ` "'\]`)
	start := len(s)
	for start > 0 && isNameByte(s[start-1]) {
		start--
	}
	return s[start:]
}

// fillsLine reports whether a header of this name has spaces in its value.
func fillsLine(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "authorization") || strings.HasSuffix(name, "cookie")
}

// valueAt returns the value that starts at i, or after some blanks.
func valueAt(s string, i int, wholeLine bool) span {
	i = len(s) - len(strings.TrimLeft(strings.TrimPrefix(s[i:], ">"), " \t"))
	if strings.HasPrefix(s[i:], "b'") {
		i++
	}
	rest := s[i:]
	switch unescaped := strings.TrimLeft(rest, `\`); {
	case unescaped == "":
		return span{}
	case unescaped[0] == '"' || unescaped[0] == '\'':
		quote := rest[:len(rest)-len(unescaped)+1]
		i += len(quote)
		return span{i + afterScheme(s[i:]), closingQuote(s, i, quote)}
	case rest[0] == '[' || rest[0] == '{':
		return span{i + 1, closingBracket(s, i)}
	case wholeLine:
		return span{i + afterScheme(rest), until(s, i, "\r\n")}
	}
	i += afterScheme(rest)
	value := span{i, until(s, i, " \t\r\n\x00&;,\"')]}")}
	switch s[value.from:value.to] {
	case "null", "None", "nil", "undefined", "true", "false", "True", "False":
		return span{}
	}
	return value
}

// afterScheme returns the length of the scheme with which credentials start. It is worth showing.
func afterScheme(value string) int {
	for _, scheme := range []string{"Bearer ", "Basic ", "Digest ", "Token ", "AWS4-HMAC-SHA256 "} {
		if len(value) > len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
			return len(scheme)
		}
	}
	return 0
}

func until(s string, i int, stops string) int {
	if n := strings.IndexAny(s[i:], stops); n >= 0 {
		return i + n
	}
	return len(s)
}

// closingQuote takes a quote with the backslashes that it has in JSON within JSON.
func closingQuote(s string, i int, quote string) int {
	for ; i < len(s) && s[i] != '\n' && !strings.HasPrefix(s[i:], quote); i++ {
		if s[i] == '\\' {
			i++
		}
	}
	return min(i, len(s))
}

func closingBracket(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = closingQuote(s, i+1, `"`)
		case '[', '{':
			depth++
		case ']', '}':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return len(s)
}

// findParameters adds what only a query gives away: names that are encoded, and long values of names
// that are harmless elsewhere.
func findParameters(found []span, s string) []span {
	for i := until(s, 0, "?#"); i < len(s); {
		from := i + 1
		i = until(s, from, "&# \r\n")
		name, value, _ := strings.Cut(s[from:i], "=")
		name, _ = url.QueryUnescape(name)
		if value != "" && secretName(name) || len(value) >= 16 && (name == "key" || name == "code") {
			found = append(found, span{i - len(value), i})
		}
		if i < len(s) && s[i] != '&' {
			i = until(s, i, "?#")
		}
	}
	return found
}

// shapes are secrets that need no name. Each is the first group of its pattern, which is only tried on
// a text that has the hint.
var shapes = []struct {
	hint    string
	pattern *regexp.Regexp
}{
	{"@", regexp.MustCompile(`://[^\s/?#:"']*:([^\s/?#"']+)@`)},
	{"@", regexp.MustCompile(`https?://([^\s/?#:"']+)@`)},
	{"earer ", regexp.MustCompile(`[Bb]earer ([\w.~+/=-]{8,})`)},
	{"eyJ", regexp.MustCompile(`(eyJ[\w-]{6,}\.[\w.-]+)`)},
	{"IA", regexp.MustCompile(`\b(A[KS]IA[A-Z0-9]{16})\b`)},
	{"PRIVATE KEY", regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)(?:-----END|$)`)},
	{"form-data", regexp.MustCompile(`(?i)form-data; name="[^"]*(?:password|secret|token|api.?key|signature)"\r\n\r\n([^\r]+)`)},
	{"gh", regexp.MustCompile(`\b(gh[opsur]_\w{20,})`)},
	{"github_pat_", regexp.MustCompile(`(github_pat_\w{20,})`)},
	{"glpat-", regexp.MustCompile(`(glpat-[\w-]{16,})`)},
	{"xox", regexp.MustCompile(`\b(xox[a-z]-[\w-]{10,})`)},
	{"k_live_", regexp.MustCompile(`\b([sr]k_live_\w{10,})`)},
	{"sk-", regexp.MustCompile(`\b(sk-[\w-]{20,})`)},
	{"AIza", regexp.MustCompile(`\b(AIza[\w-]{35})`)},
}

func findShapes(found []span, s string) []span {
	for _, shape := range shapes {
		if !strings.Contains(s, shape.hint) {
			continue
		}
		for _, match := range shape.pattern.FindAllStringSubmatchIndex(s, -1) {
			found = append(found, span{match[2], match[3]})
		}
	}
	return found
}
