package s3auth

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
)

// maxBucketLength bounds the readings of a host.
const maxBucketLength = 63

// parseV2 knows as much of version 2 as reads of objects use. boto3 still presigns with it by default.
func parseV2(r Request, s *Signature, value string) (*Signature, error) {
	var err error
	if s.value, err = base64.StdEncoding.DecodeString(value); err != nil {
		return nil, errMalformed
	}
	amz := map[string]string{}
	var resources []string
	for _, fields := range []map[string][]string{r.Header, r.Query} {
		for name, values := range fields {
			if name = strings.ToLower(name); strings.HasPrefix(name, "x-amz-") {
				amz[name] = strings.Join(values, ",")
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Query)) {
		if name == "versionId" || name == "partNumber" || strings.HasPrefix(name, "response-") {
			resources = append(resources, name+"="+r.Query.Get(name))
		}
	}
	s.Legacy, s.Service, s.SessionToken = true, "s3", amz["x-amz-security-token"]

	date := r.Header.Get("Date")
	if s.Presigned {
		date = r.Query.Get("Expires")
	} else if amz["x-amz-date"] != "" {
		date = ""
	}
	lines := []string{r.Method, r.Header.Get("Content-Md5"), r.Header.Get("Content-Type"), date}
	for _, name := range slices.Sorted(maps.Keys(amz)) {
		lines = append(lines, name+":"+amz[name])
	}
	head, resource := strings.Join(lines, "\n")+"\n", r.Path
	if len(resources) > 0 {
		resource += "?" + strings.Join(resources, "&")
	}
	// The text names the bucket, which is in the path or is any front part of the host.
	s.texts = []string{head + resource}
	for i, c := range r.Host {
		if c == '.' && i <= maxBucketLength {
			s.texts = append(s.texts, head+"/"+r.Host[:i]+resource)
		}
	}
	return s, nil
}

func macV2(secret, text string) []byte {
	h := hmac.New(sha1.New, []byte(secret))
	h.Write([]byte(text))
	return h.Sum(nil)
}
