package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/reprise-faas/reprise/internal/s3auth"
)

// An offer is a user's own way to one store, for when the function's no longer works.
type offer struct {
	endpoint    *url.URL // nil if nothing is offered
	credentials s3auth.Credentials
}

func offerIn(environ []string) (offer, error) {
	o := offer{credentials: credentialsIn(environ, "REPRISE_S3_")}
	endpoint := lookup(environ, "REPRISE_S3_ENDPOINT")
	switch keyed := o.credentials != (s3auth.Credentials{}); {
	case keyed && (o.credentials.AccessKey == "" || o.credentials.SecretKey == "" || endpoint == ""):
		return offer{}, errors.New("REPRISE_S3_ACCESS_KEY and REPRISE_S3_SECRET_KEY go together, " +
			"and with REPRISE_S3_ENDPOINT, the URL of the store that they are for")
	case endpoint == "":
		return offer{}, nil
	}
	var err error
	if o.endpoint, err = ParseEndpoint(endpoint); err != nil {
		return offer{}, fmt.Errorf("REPRISE_S3_ENDPOINT: %w", err)
	}
	return o, nil
}

func credentialsIn(environ []string, prefix string) s3auth.Credentials {
	return s3auth.Credentials{
		AccessKey:    lookup(environ, prefix+"ACCESS_KEY"),
		SecretKey:    lookup(environ, prefix+"SECRET_KEY"),
		SessionToken: lookup(environ, prefix+"SESSION_TOKEN"),
	}
}

// ParseEndpoint reads the URL of a store.
func ParseEndpoint(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !validHost(u.Host) || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
		return nil, errors.New("a store's URL is https://HOST or http://HOST, with a port if need be, and nothing more")
	}
	return u, nil
}

// applyTo changes an access that is to the offered store. The guest chose the peer and may have chosen
// the authority, so the user's credentials go to neither.
func (o offer) applyTo(a access) (_ access, applied bool) {
	if o.endpoint == nil {
		return a, false
	}
	host, offered := plainHost(a.Host), plainHost(o.endpoint.Host)
	if host != offered && (!a.Virtual || !strings.HasSuffix(host, "."+offered)) {
		return a, false
	}
	a.Scheme, a.Host = o.endpoint.Scheme, strings.TrimSuffix(host, offered)+o.endpoint.Host
	a.Peer, a.Proxy, a.Root = netip.AddrPort{}, false, nil
	a.Credentials = cmp.Or(o.credentials, a.Credentials)
	return a, true
}
