package objects

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/s3auth"
)

const (
	accessVersion = 1
	maxAccessSize = 64 << 10

	dialTimeout = 5 * time.Second
	idleTimeout = 15 * time.Second
)

// An access says how to reach a store as a function did. It is stored as JSON.
type access struct {
	Version int `json:"version"`
	route
	Region string `json:"region"`
	s3auth.Credentials
	// Root is the authority, in DER, that vouched for the store's certificate while recording.
	Root []byte `json:"root,omitempty"`
}

// A route is the way to a store.
type route struct {
	Scheme  string         `json:"scheme"`
	Host    string         `json:"host"`
	Peer    netip.AddrPort `json:"peer,omitzero"`     // if there is none, Host is looked up
	Proxy   bool           `json:"proxy,omitempty"`   // Peer wants whole URLs
	Virtual bool           `json:"virtual,omitempty"` // paths do not begin with the bucket
}

func (r route) String() string {
	text := printable.Text(r.Scheme + "://" + r.Host)
	if r.Peer.IsValid() && r.Peer.String() != r.Host {
		text += " (" + r.Peer.String() + ")"
	}
	return text
}

func parseAccess(content []byte) (access, error) {
	var a access
	err := json.Unmarshal(content, &a)
	switch {
	case a.Version > accessVersion:
		return access{}, fmt.Errorf("it has format %d, which needs a later release of Reprise", a.Version)
	case err != nil, a.Version != accessVersion, a.Scheme != "http" && a.Scheme != "https", !validHost(a.Host):
		return access{}, errors.New("it is damaged") // the parser's error might quote a secret
	}
	return a, nil
}

func validHost(host string) bool {
	u, err := url.Parse("http://" + host)
	return err == nil && host != "" && u.Host == host && len(host) < 300
}

// A client sends requests as an access says. It follows no redirect, and decodes no content.
type client struct {
	access
	transport *http.Transport
}

func newClient(a access, environ []string) *client {
	dialer := net.Dialer{Timeout: dialTimeout, Control: refuseMetadata}
	t := &http.Transport{
		DialContext: dialer.DialContext, DisableCompression: true,
		TLSHandshakeTimeout: 2 * dialTimeout, IdleConnTimeout: idleTimeout,
		MaxIdleConnsPerHost: maxStreams, MaxResponseHeaderBytes: 64 << 10,
	}
	if a.Peer.IsValid() {
		t.DialContext = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, a.Peer.String())
		}
	} else {
		t.Proxy = http.ProxyFromEnvironment
	}
	if a.Scheme == "https" {
		t.TLSClientConfig = &tls.Config{RootCAs: Authorities(environ)}
		if root, err := x509.ParseCertificate(a.Root); err == nil {
			t.TLSClientConfig.RootCAs.AddCert(root)
		}
	}
	return &client{a, t}
}

// Authorities returns the system's, with those that SDKs would take from this environment.
func Authorities(environ []string) *x509.CertPool {
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, name := range []string{"AWS_CA_BUNDLE", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		if bundle, err := os.ReadFile(lookup(environ, name)); err == nil {
			pool.AppendCertsFromPEM(bundle)
		}
	}
	return pool
}

func refuseMetadata(_, address string, _ syscall.RawConn) error {
	if peer, err := netip.ParseAddrPort(address); err != nil || servesMetadata(peer.Addr()) {
		return errors.New("clouds serve their metadata at such addresses, so Reprise stays away from them")
	}
	return nil
}

func servesMetadata(a netip.Addr) bool {
	a = a.Unmap().WithZone("")
	return a.IsLinkLocalUnicast() || netip.MustParsePrefix("fd00:ec2::/32").Contains(a) ||
		a == netip.MustParseAddr("100.100.100.200")
}

// get asks for a key, or for the bucket itself if that is empty.
func (c *client) get(ctx context.Context, bucket, key string, query url.Values, header http.Header) (*http.Response, error) {
	path := "/" + key
	if !c.Virtual && key == "" {
		path = "/" + bucket
	} else if !c.Virtual {
		path = "/" + bucket + path
	}
	u := &url.URL{Scheme: c.Scheme, Host: c.Host, Path: path, RawPath: s3auth.EscapePath(path), RawQuery: s3auth.EncodeQuery(query)}
	if c.Proxy {
		u.Opaque = "//" + c.Host + u.RawPath
	}
	header.Set("User-Agent", "reprise")
	header.Set("Accept-Encoding", "identity")
	c.Sign(s3auth.Request{Method: http.MethodGet, Host: c.Host, Path: u.RawPath, Query: query, Header: header}, c.Region, time.Now())
	request := &http.Request{Method: http.MethodGet, URL: u, Host: c.Host, Header: header}
	return c.transport.RoundTrip(request.WithContext(ctx))
}
