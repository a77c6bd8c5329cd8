package s3auth

import (
	"cmp"
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"net/url"
	"strings"
	"time"
)

// maxSignedHeaders bounds the work for a request that names one large header again and again.
const maxSignedHeaders = 128

var errMalformed = errors.New("the request's signature is malformed")

// A Signature is what a request says of its signing.
type Signature struct {
	AccessKey    string
	SessionToken string
	Service      string
	Presigned    bool // it is in the query
	Legacy       bool // it is of version 2, which lacks the fields below, and does not cover the host

	Region  string
	Time    time.Time
	Headers []string // that it covers, in lower case and in order
	Payload string   // the body's SHA-256, or a word that says how the body is signed

	value []byte
	texts []string // what was signed is one of these
}

// Parse returns a request's signature, or nil if it has none.
func Parse(r Request) (*Signature, error) {
	scheme, fields, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch {
	case scheme == algorithm:
		return parseHeaderV4(r, fields)
	case r.Query.Get("X-Amz-Algorithm") == algorithm:
		return parseQueryV4(r)
	case scheme == "AWS":
		accessKey, value, _ := strings.Cut(fields, ":")
		return parseV2(r, &Signature{AccessKey: accessKey}, value)
	case r.Query.Has("AWSAccessKeyId"):
		return parseV2(r, &Signature{AccessKey: r.Query.Get("AWSAccessKeyId"), Presigned: true}, r.Query.Get("Signature"))
	}
	return nil, nil
}

func parseHeaderV4(r Request, list string) (*Signature, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}
	s := &Signature{
		SessionToken: r.Header.Get("X-Amz-Security-Token"),
		Payload:      cmp.Or(r.Header.Get("X-Amz-Content-Sha256"), emptyPayload),
	}
	return s.completeV4(r, r.Header.Get("X-Amz-Date"), fields["Credential"], fields["SignedHeaders"], fields["Signature"])
}

func parseQueryV4(r Request) (*Signature, error) {
	get := r.Query.Get
	s := &Signature{
		Presigned: true, SessionToken: get("X-Amz-Security-Token"),
		Payload: cmp.Or(get("X-Amz-Content-Sha256"), unsignedPayload),
	}
	return s.completeV4(r, get("X-Amz-Date"), get("X-Amz-Credential"), get("X-Amz-SignedHeaders"), get("X-Amz-Signature"))
}

func (s *Signature) completeV4(r Request, date, credential, headers, value string) (*Signature, error) {
	var timeErr, valueErr error
	s.Time, timeErr = time.Parse(timeLayout, date)
	s.value, valueErr = hex.DecodeString(value)
	s.Headers = strings.Split(headers, ";")
	parts := strings.Split(credential, "/") // the access key may have slashes of its own
	n := len(parts)
	if timeErr != nil || valueErr != nil || n < 5 || len(s.Headers) > maxSignedHeaders {
		return nil, errMalformed
	}
	s.AccessKey, s.Region, s.Service = strings.Join(parts[:n-4], "/"), parts[n-3], parts[n-2]
	s.texts = []string{s.textV4(r)}
	if path, err := url.PathUnescape(r.Path); err == nil && EscapePath(path) != r.Path {
		r.Path = EscapePath(path)
		s.texts = append(s.texts, s.textV4(r))
	}
	return s, nil
}

// MadeWith reports whether the request was signed with this secret key.
func (s *Signature) MadeWith(secret string) bool {
	for _, text := range s.texts {
		if s.Legacy && hmac.Equal(s.value, macV2(secret, text)) ||
			!s.Legacy && hmac.Equal(s.value, mac(s.signingKey(secret), text)) {
			return true
		}
	}
	return false
}
