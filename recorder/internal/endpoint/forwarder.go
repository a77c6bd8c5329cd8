package endpoint

import (
	"crypto/tls"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/internal/s3auth"
)

const bufferSize = 128 << 10

// hopHeaders are about one connection.
var hopHeaders = []string{"connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// A forwarder passes a function's requests to one store.
type forwarder struct {
	upstream  *url.URL
	wallet    *s3auth.Wallet
	transport *http.Transport
}

func newForwarder(upstream *url.URL, environ []string) *forwarder {
	return &forwarder{upstream: upstream, wallet: s3auth.NewWallet(environ), transport: &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		DialContext:     (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig: &tls.Config{RootCAs: objects.Authorities(environ)}, TLSHandshakeTimeout: 30 * time.Second,
		DisableCompression: true, ExpectContinueTimeout: time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: 15 * time.Second, // S3 hangs up after 20
	}}
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	out, err := f.prepare(r)
	if err != nil {
		refuse(w, http.StatusForbidden, "SignatureDoesNotMatch", err)
		return
	}
	response, err := f.transport.RoundTrip(out)
	if errors.Is(err, s3auth.ErrChunk) {
		refuse(w, http.StatusForbidden, "SignatureDoesNotMatch", err)
		return
	} else if err != nil {
		refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable", fmt.Errorf("cannot reach %v: %w", f.upstream, err))
		return
	}
	defer response.Body.Close()
	relay(w, response)
}

// prepare returns the request for the store.
func (f *forwarder) prepare(r *http.Request) (*http.Request, error) {
	out := r.Clone(r.Context())
	out.RequestURI, out.Close = "", false
	out.URL.Scheme, out.URL.Host, out.Host = f.upstream.Scheme, f.upstream.Host, hostOf(f.upstream)
	for _, name := range hopHeaders {
		out.Header.Del(name)
	}
	if r.UserAgent() == "" {
		out.Header.Set("User-Agent", "") // or Go adds its own
	}

	head := s3auth.Request{Method: r.Method, Host: r.Host, Path: r.URL.EscapedPath(), Query: r.URL.Query(), Header: r.Header.Clone()}
	head.Header["Transfer-Encoding"] = r.TransferEncoding
	old, err := s3auth.Parse(head)
	if err != nil {
		return nil, err
	} else if old == nil || old.Legacy {
		return out, nil
	} else if old.Service != "s3" {
		return nil, errors.New("only S3 is served here; set AWS_ENDPOINT_URL_<SERVICE> for each other service")
	}
	signer, ok := f.wallet.Signer(old)
	if !ok || !slices.Contains(old.Headers, "host") {
		return nil, errors.New("the request is not signed with a secret from the function's variables or secret files")
	}

	terms := *old
	terms.Headers = slices.DeleteFunc(slices.Clone(old.Headers), func(name string) bool {
		return slices.Contains(hopHeaders, name) || name == "content-length" && r.ContentLength == 0 // Go may leave that out
	})
	head.Host, head.Header = out.Host, out.Header
	renewed := terms.Apply(head, signer.SecretKey)
	out.URL.RawQuery = s3auth.EncodeQuery(head.Query)
	if old.SignsChunks() && r.ContentLength != 0 {
		out.Body = io.NopCloser(s3auth.ResignChunks(r.Body, old, renewed, signer.SecretKey))
	}
	return out, nil
}

func relay(w http.ResponseWriter, response *http.Response) {
	w.Header()["Content-Type"] = nil // or Go guesses one
	for name, values := range response.Header {
		// Go has capitalised the names, and boto3 would pass that on to the function in Metadata.
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "x-amz-meta-") {
			w.Header()[lower] = values
		} else if !slices.Contains(hopHeaders, lower) {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(response.StatusCode)
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	if _, err := io.CopyBuffer(flusher{w}, response.Body, buffer[:]); err != nil {
		panic(http.ErrAbortHandler) // breaks the connection, so that the body is not taken for whole
	}
}

// A flusher passes on at once the blanks with which a store keeps a slow answer alive.
type flusher struct{ w http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.w).Flush()
}

// refuse answers as a store would, so that an SDK shows the reason.
func refuse(w http.ResponseWriter, status int, code string, reason error) {
	type Error struct{ Code, Message string }
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_ = xml.NewEncoder(w).Encode(Error{code, "reprise record --s3-endpoint: " + reason.Error()})
}
