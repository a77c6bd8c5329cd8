package conduct

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/internal/mask"
)

const (
	// minSecret is the length below which a value turns up by chance.
	minSecret  = 8
	maxSecrets = 512
	unnamed    = "a secret of the function"
)

// holdsSecret goes by a file's path.
func holdsSecret(name string) bool {
	folder, base := path.Split(name)
	switch {
	case strings.Contains(folder, "/node_modules/"), strings.Contains(folder, "-packages/"):
		return false
	case strings.Contains(folder, "/secrets/") || strings.HasPrefix(folder, "secrets/"):
		return base != "namespace" && base != "ca.crt" // Kubernetes puts these beside a token
	case strings.HasSuffix(folder, ".ssh/"):
		return strings.HasPrefix(base, "id_") && path.Ext(base) != ".pub"
	}
	return name == "/etc/shadow" || strings.HasSuffix(name, ".aws/credentials") || path.Ext(base) == ".key" ||
		base == ".env" || base == ".netrc" || base == ".pgpass" || base == "environ" && strings.HasPrefix(folder, "/proc/")
}

// Secrets are the values that a function was given, or has read from files that hold such.
type Secrets struct {
	all     []*secret
	byValue map[string]*secret
	longest int // of the forms
}

type secret struct {
	name  string
	forms []form // nil for a value that only identifies
}

// A form is a secret's bytes in one encoding, without line breaks.
type form struct {
	encoding string
	text     []byte
}

func (s *Secrets) add(name, value string) {
	if known := s.byValue[value]; known != nil && known.name == unnamed && name != "" {
		known.name = name
	} else if known == nil && len(value) >= minSecret && len(s.all) < maxSecrets {
		if s.byValue == nil {
			s.byValue = map[string]*secret{}
		}
		known = &secret{name: name, forms: formsOf(value)}
		if name == "" {
			known.name = unnamed
		}
		s.all, s.byValue[value] = append(s.all, known), known
		for _, f := range known.forms {
			s.longest = max(s.longest, len(f.text))
		}
	}
}

func (s *Secrets) addEnviron(environ []string) {
	for _, variable := range environ {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "Http_") { // the caller's own
			continue
		}
		for _, value := range mask.Secrets([]string{variable}) {
			// This one is sent in the clear with each request to S3.
			if s.add("$"+name, value); strings.HasSuffix(name, "ACCESS_KEY_ID") && s.byValue[value] != nil {
				s.byValue[value].forms = nil
			}
		}
	}
}

// addFile takes all of the text, and each secret within it.
func (s *Secrets) addFile(name, text string) {
	if path.Base(name) == "environ" {
		s.addEnviron(strings.Split(text, "\x00"))
		return
	}
	s.add(name, strings.TrimSpace(text))
	for _, value := range mask.Secrets([]string{"FILE=" + text}) {
		s.add(name, value)
	}
}

// Forms returns the secrets in all the encodings in which they are looked for, so that they can be masked.
func (s *Secrets) Forms() (texts []string) {
	for value, secret := range s.byValue {
		texts = append(texts, value)
		for _, f := range secret.forms {
			texts = append(texts, string(f.text))
		}
	}
	return texts
}

func formsOf(value string) (forms []form) {
	add := func(encoding, text string) {
		f := form{encoding, withoutBreaks(nil, []byte(text))}
		if len(f.text) >= minSecret && !slices.ContainsFunc(forms, func(known form) bool { return bytes.Equal(known.text, f.text) }) {
			forms = append(forms, f)
		}
	}
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // any string can be
	add("plain", value)
	add("plain", strings.TrimSuffix(quoted.String()[1:], "\"\n"))
	add("plain", url.QueryEscape(value))
	add("plain", strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
	add("hex", hex.EncodeToString([]byte(value)))
	add("hex", strings.ToUpper(hex.EncodeToString([]byte(value))))
	// Within a longer text it may begin at any of three places. The characters at its ends have bits of its neighbours.
	for shift := range 3 {
		whole := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		own := whole[(shift*8+5)/6 : (shift+len(value))*8/6]
		add("base64", own)
		add("base64", strings.NewReplacer("+", "-", "/", "_").Replace(own))
		add("base64", url.QueryEscape(own))
	}
	return forms
}

// withoutBreaks undoes the wrapping of lines, as base64 and xxd do it.
func withoutBreaks(to, text []byte) []byte {
	for len(text) > 0 {
		i := bytes.IndexByte(text, '\n')
		if i < 0 {
			return append(to, text...)
		}
		to, text = bytes.TrimSuffix(append(to, text[:i]...), []byte("\r")), text[i+1:]
	}
	return to
}

// A sieve finds secrets in a stream, however that is cut into pieces.
type sieve struct{ tail []byte }

func (v *sieve) pass(s *Secrets, piece []byte, found func(name, encoding string)) {
	seen := len(v.tail)
	text := withoutBreaks(v.tail, piece)
	for _, secret := range s.all {
		for _, f := range secret.forms {
			if bytes.Contains(text[min(max(seen-len(f.text)+1, 0), len(text)):], f.text) {
				found(secret.name, f.encoding)
				break
			}
		}
	}
	v.tail = bytes.Clone(text[max(len(text)-s.longest, 0):])
}
