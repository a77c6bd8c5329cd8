package mask

import (
	"slices"
	"strings"
)

var (
	// A name that ends in one of these is that of a secret, even if it is written as one word.
	secretEndings = []string{
		"accesskey", "accesskeyid", "apikey", "assertion", "authorization", "cardnumber", "cookie", "cookies",
		"credential", "credentials", "jwt", "passphrase", "passwd", "password", "privatekey", "secret", "secretkey",
		"secrets", "sessid", "sessionid", "signature", "token",
	}
	// These are too short for that: they have to be the last word.
	secretWords = []string{"auth", "csrf", "cvc", "cvv", "dsn", "otp", "pass", "pw", "pwd", "session", "sid", "sig", "xsrf"}
	// After "secret" or "password", these say that the value is only about one.
	aboutSecrets = []string{"arn", "dir", "file", "id", "length", "name", "path", "policy", "required", "type", "url"}
	// Before "key", these say that it is one for looking up.
	plainKeys = []string{
		"cache", "foreign", "hash", "idempotency", "object", "partition", "primary", "public", "range", "routing",
		"row", "s", "socket", "sort", "websocket", // "s" is what is left of S3
	}
)

// secretName reports whether a header, variable, parameter or member of this name holds a secret.
func secretName(name string) bool {
	if name == "PWD" || strings.EqualFold(name, "Access-Control-Allow-Credentials") {
		return false
	}
	var room [8]string
	words := appendWords(room[:0], name)
	if len(words) == 0 {
		return false
	}
	last, before := words[len(words)-1], words[:len(words)-1]
	joined := strings.Join(words, "")
	switch {
	case slices.Contains(secretWords, last),
		slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(joined, ending) }):
		return true
	case last == "key" && len(before) > 0:
		return !slices.Contains(plainKeys, before[len(before)-1])
	}
	return (slices.Contains(before, "secret") || slices.Contains(before, "password")) && !slices.Contains(aboutSecrets, last)
}

// appendWords splits a name at anything but letters, and where lower case turns to upper.
func appendWords(words []string, name string) []string {
	start := 0
	for i := 0; i <= len(name); i++ {
		letter := i < len(name) && isLetter(name[i])
		if letter && (i == start || name[i] >= 'a' || name[i-1] < 'a') {
			continue
		}
		if i > start {
			words = append(words, strings.ToLower(name[start:i]))
		}
		if start = i; !letter {
			start++
		}
	}
	return words
}

func isLetter(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }

func isNameByte(c byte) bool {
	return isLetter(c) || c >= '0' && c <= '9' || c == '_' || c == '-' || c == '.'
}
