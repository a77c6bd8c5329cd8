package objects

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"
)

// Stores lists, as HOST:PORT, the servers that may be reached on a function's behalf. Nil allows any, and
// a list that is empty but not nil allows none.
//
// A guest chooses both the peer that it connects to and the Host that it claims. So what counts is where
// a request would go: an address in the list allows that peer, and a name allows whatever it resolves to.
type Stores []string

// Only returns the Stores that allow these servers and no other, even if there are none.
func Only(servers []string) Stores { return append(Stores{}, servers...) }

// confine returns the route to take in place of r, if there is one.
func (s Stores) confine(r route) (_ route, ok bool) {
	if s == nil || r.Peer.IsValid() && slices.Contains(s, r.Peer.String()) {
		return r, true
	}
	u := url.URL{Host: strings.ToLower(r.Host)}
	named := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[r.Scheme]))
	_, parent, _ := strings.Cut(named, ".") // of a bucket's own name
	ok = slices.ContainsFunc(s, func(server string) bool {
		return strings.EqualFold(server, named) || r.Virtual && strings.EqualFold(server, parent)
	})
	return route{Scheme: r.Scheme, Host: r.Host, Virtual: r.Virtual}, ok
}
