package objects

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"strconv"
)

const (
	maxUploads = 64 // under way at once; with maxParts, that is 5 MB at worst
	maxParts   = 10000
)

// An upload is the sizes of a multipart upload's parts, by their numbers.
type upload []int64

// write returns the verdict on a transfer that is no read. Sizes that the heads do not give are 0.
func (e *Examiner) write(t *transfer) Verdict {
	var size int64
	switch multipart := t.request.Query.Has("uploadId"); {
	case multipart && t.Method == http.MethodPut:
		e.notePart(t)
		return Verdict{}
	case multipart && t.Method == http.MethodDelete:
		e.uploads.remove(t.uploadID())
		return Verdict{}
	case multipart && t.Method == http.MethodPost:
		parts, _ := e.uploads.get(t.uploadID())
		e.uploads.remove(t.uploadID())
		for _, part := range parts {
			size += part
		}
	case t.Method == http.MethodPut && (t.Response.Get("Etag") != "" || t.Request.Get("X-Amz-Copy-Source") != ""):
		size = t.sent()
	case t.Method == http.MethodDelete && (!t.guessed || !t.virtual || t.version() != ""): // else it may be a bucket's
	default:
		return Verdict{}
	}
	if told, ok := parseSize(cmp.Or(t.Response.Get("X-Amz-Object-Size"), t.Request.Get("X-Amz-Mp-Object-Size"))); ok {
		size = told
	}
	return Verdict{Use: t.use(0, size), Writes: true}
}

func (e *Examiner) notePart(t *transfer) {
	number, err := strconv.Atoi(t.request.Query.Get("partNumber"))
	if err != nil || number < 1 || number > maxParts {
		return
	}
	parts, _ := e.uploads.get(t.uploadID())
	if number > len(parts) {
		parts = append(parts, make(upload, number-len(parts))...)
	}
	parts[number-1] = t.sent() // a part that is sent again replaces the first
	e.uploads.put(t.uploadID(), parts)
}

func (t *transfer) uploadID() [sha256.Size]byte {
	return sha256.Sum256([]byte(t.request.Path + "?" + t.request.Query.Get("uploadId")))
}

// sent returns how much content a PUT has, without the framing of chunks.
func (t *transfer) sent() int64 {
	if _, size, ok := parseSpan(t.Request.Get("X-Amz-Copy-Source-Range"), "bytes="); ok {
		return size
	}
	size, _ := parseSize(cmp.Or(t.Request.Get("X-Amz-Decoded-Content-Length"), t.Request.Get("Content-Length")))
	return size
}
