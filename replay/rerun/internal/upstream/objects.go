package upstream

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

var noSuchKey = xmlResponse(http.StatusNotFound, "<Error><Code>NoSuchKey</Code><Message>The specified key does not exist.</Message></Error>")

func xmlResponse(status int, body string) *wire.Response {
	return &wire.Response{Status: status, Header: http.Header{"Content-Type": {"application/xml"}}, Body: []byte(`<?xml version="1.0" encoding="UTF-8"?>` + body)}
}

// objectOf names the object that a request is for, and returns the parameters that make it more than a plain one.
func objectOf(q *wire.Request) (name string, parameters url.Values) {
	path, query, _ := strings.Cut(likeness.Target(q), "?")
	parameters, _ = url.ParseQuery(query)
	maps.DeleteFunc(parameters, func(name string, _ []string) bool { return name == "x-id" || name == "Expires" })
	return likeness.Host(q) + path, parameters
}

// store plays an object store where a match will not do, and otherwise returns nil. A write succeeds, and goes no
// further than to the call's own reads. An object that was read whole can be read again in any other way.
func (s *Server) store(q *wire.Request, m match) *wire.Response {
	name, parameters := objectOf(q)
	if q.Method == http.MethodGet || q.Method == http.MethodHead {
		if len(parameters) > 0 {
			return nil
		}
		s.mu.Lock()
		object := s.objects[name]
		s.mu.Unlock()
		if object == nil && (m.Exchange == nil || m.source == script.Borrowed) {
			object = s.recordedObject(name)
		}
		return readObject(q, object)
	}
	// Even a write that differs fails if the recorded one did.
	if m.source == script.Recorded && (m.grade >= likeness.Blurred || m.Response == nil || m.Response.Status >= http.StatusMultipleChoices) {
		return nil
	}
	tag := fmt.Sprintf(`"%x"`, md5.Sum(q.Body))
	bucket, key, _ := strings.Cut(strings.TrimPrefix(name, likeness.Host(q)+"/"), "/")
	where := fmt.Sprintf("<Bucket>%s</Bucket><Key>%s</Key><ETag>%s</ETag>", html.EscapeString(bucket), html.EscapeString(key), tag)
	p := &wire.Response{Status: http.StatusOK, Header: http.Header{"Etag": {tag}}}
	var stored *wire.Response
	switch {
	case m.source == script.Recorded && len(parameters) > 0:
		return nil
	case q.Method == http.MethodDelete:
		p.Status, stored = http.StatusNoContent, noSuchKey
	case q.Header.Get("X-Amz-Copy-Source") != "":
		p = xmlResponse(http.StatusOK, "<CopyObjectResult>"+where+"</CopyObjectResult>")
	case q.Method == http.MethodPut:
		stored = &wire.Response{Status: http.StatusOK, Header: http.Header{"Etag": {tag}, "Content-Type": q.Header["Content-Type"]}, Body: q.Body}
	case parameters.Has("uploads"):
		p = xmlResponse(http.StatusOK, "<InitiateMultipartUploadResult>"+where+"<UploadId>rerun</UploadId></InitiateMultipartUploadResult>")
	case parameters.Has("uploadId"):
		p = xmlResponse(http.StatusOK, "<CompleteMultipartUploadResult>"+where+"</CompleteMultipartUploadResult>")
	case parameters.Has("delete"):
		p = xmlResponse(http.StatusOK, "<DeleteResult></DeleteResult>")
	default:
		return nil
	}
	if m.source == script.Recorded && m.Response.Header.Get("X-Amz-Version-Id") != "" {
		p.Header["X-Amz-Version-Id"] = m.Response.Header["X-Amz-Version-Id"]
	}
	if stored != nil && len(parameters) == 0 {
		s.mu.Lock()
		s.objects[name] = stored
		s.mu.Unlock()
	}
	return p
}

// recordedObject returns the response with which the call has read all of an object, or found it missing.
func (s *Server) recordedObject(name string) *wire.Response {
	for _, m := range s.known(func(x *wire.Exchange) bool {
		return x.Protocol == wire.HTTP && x.Ending == wire.Answered && !likeness.IsWrite(x)
	}) {
		if other, parameters := objectOf(m.Request); m.source == script.Borrowed || other != name || len(parameters) > 0 {
			continue
		} else if m.Response.Status == http.StatusNotFound {
			return noSuchKey
		} else if m.Response.Status == http.StatusOK && m.Request.Method == http.MethodGet {
			return m.Response
		}
	}
	return nil
}

func readObject(q *wire.Request, object *wire.Response) *wire.Response {
	if object == nil || object.Status != http.StatusOK {
		return object
	}
	w := responseWriter{&wire.Response{Header: http.Header{}}}
	for name, values := range object.Header {
		if name != "Transfer-Encoding" && !strings.HasPrefix(name, "X-Amz-Checksum") { // which is that of the whole
			w.Header()[name] = values
		}
	}
	modified, err := http.ParseTime(object.Header.Get("Last-Modified"))
	if err != nil {
		modified = time.Unix(1, 0)
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(object.Body)))
	http.ServeContent(w, &http.Request{Method: q.Method, Header: q.Header}, "", modified, bytes.NewReader(object.Body))
	return w.Response
}

type responseWriter struct{ *wire.Response }

func (w responseWriter) Header() http.Header    { return w.Response.Header }
func (w responseWriter) WriteHeader(status int) { w.Status = status }

func (w responseWriter) Write(p []byte) (int, error) {
	w.Body = append(w.Body, p...)
	return len(p), nil
}
