package s3auth

import (
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// Sign signs a request that has no body, unless there are no credentials. Its path must be spelled as
// EscapePath does.
func (c Credentials) Sign(r Request, region string, now time.Time) {
	if c == (Credentials{}) {
		return
	}
	s := Signature{
		AccessKey: c.AccessKey, Service: "s3", Region: region, Time: now.UTC(), Payload: emptyPayload,
		Headers: []string{"host", "x-amz-content-sha256", "x-amz-date"},
	}
	r.Header.Set("X-Amz-Content-Sha256", s.Payload)
	r.Header.Set("X-Amz-Date", s.Time.Format(timeLayout))
	if c.SessionToken != "" {
		s.Headers = append(s.Headers, "x-amz-security-token")
		r.Header.Set("X-Amz-Security-Token", c.SessionToken)
	}
	s.Apply(r, c.SecretKey)
}

// Apply signs a request on the terms of s, which is of version 4, in place of any signature that the
// request has. It returns the new signature.
func (s Signature) Apply(r Request, secret string) *Signature {
	headers := strings.Join(s.Headers, ";")
	if s.Presigned {
		r.Query.Set("X-Amz-SignedHeaders", headers)
	}
	s.texts = []string{s.textV4(r)}
	s.value = mac(s.signingKey(secret), s.texts[0])
	if s.Presigned {
		r.Query.Set("X-Amz-Signature", hex.EncodeToString(s.value))
	} else {
		r.Header.Set("Authorization", fmt.Sprintf(
			"%s Credential=%s/%s, SignedHeaders=%s, Signature=%x", algorithm, s.AccessKey, s.scope(), headers, s.value))
	}
	return &s
}
