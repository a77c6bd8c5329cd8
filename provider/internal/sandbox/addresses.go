package sandbox

import (
	"net/netip"
	"slices"
)

// GatewayNames returns the host names by which functions know the gateway.
func GatewayNames() []string {
	return []string{"gateway", "gateway.openfaas", "gateway.openfaas.svc.cluster.local"}
}

// IsOutside reports whether the platform may connect to an address on a tenant's word. It may not to this
// machine's loopback, nor to where clouds hand out the machine's credentials.
func IsOutside(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	metadata := []string{"100.100.100.200", "168.63.129.16", "fd00:ec2::254", "fd20:ce::254"} // those that are not link-local
	return address.IsGlobalUnicast() && !slices.Contains(metadata, address.String())
}
