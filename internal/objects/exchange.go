package objects

import (
	"net/http"
	"net/netip"
)

// An Exchange is the heads of an outbound HTTP request and of its response, as a guest sent and
// received them. All of it is untrusted.
type Exchange struct {
	Peer     netip.AddrPort // not valid if it is not known
	Method   string
	Target   string      // as on the request line
	Request  http.Header // with Host
	Status   int
	Response http.Header
}
