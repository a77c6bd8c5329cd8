package objects

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/s3auth"
)

// A reference is the name of an Object source, taken apart. Its form is stored:
//
//	s3://BUCKET/KEY?versionId=VERSION&etag=ETAG&end=OFFSET&access=FILE
type reference struct {
	bucket, key string
	version     string
	etag        string // without quotes
	end         uint64 // of the range that the guest asked for, which is how far to read ahead
	access      string // the name of a File source
}

func (r reference) name() string {
	return fmt.Sprintf("s3://%s/%s?versionId=%s&etag=%s&end=%d&access=%x", url.QueryEscape(r.bucket),
		s3auth.EscapePath(r.key), url.QueryEscape(r.version), url.QueryEscape(r.etag), r.end, r.access)
}

// String is for messages.
func (r reference) String() string {
	return printable.Text(fmt.Sprintf("version %s of %s in bucket %s", r.version, r.key, r.bucket))
}

func parseReference(name string) (reference, error) {
	path, rawQuery, _ := strings.Cut(strings.TrimPrefix(name, "s3://"), "?")
	bucket, key, _ := strings.Cut(path, "/")
	// Whatever fails to parse is found by spelling the name again.
	query, _ := url.ParseQuery(rawQuery)
	access, _ := hex.DecodeString(query.Get("access"))
	r := reference{version: query.Get("versionId"), etag: query.Get("etag"), access: string(access)}
	r.bucket, _ = url.QueryUnescape(bucket)
	r.key, _ = url.PathUnescape(key)
	r.end, _ = strconv.ParseUint(query.Get("end"), 10, 63)
	if r.name() != name || r.bucket == "" || r.key == "" || r.version == "" || len(access) != sha256.Size {
		return reference{}, fmt.Errorf("%.200q is not a reference to an object: the recording is damaged, or needs a later release", name)
	}
	return r, nil
}
