package network

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/containernetworking/cni/pkg/types"
	current "github.com/containernetworking/cni/pkg/types/100"
	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/provider/internal/namespace"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	bridgeName  = "reprise0"
	gatewayPort = 8080
	egressPort  = 1
	dnsPort     = 53

	privateNetwork = `{"cniVersion": "0.4.0", "name": "reprise", "plugins": [{
		"type": "bridge", "bridge": %q, "isDefaultGateway": true,
		"ipam": {"type": "host-local", "subnet": %q, "dataDir": %q}
	}]}`
)

// A hub is the namespace with the private network's bridge.
type hub struct {
	namespace.Network
	subnet   netip.Prefix
	address  netip.Addr
	gateways sync.Map // of http.Handler, by a replica's address
	closers  []io.Closer
}

func openHub(subnet netip.Prefix, log *slog.Logger) (_ *hub, err error) {
	h := &hub{subnet: subnet, address: subnet.Masked().Addr().Next()}
	if h.Network, err = namespace.NewNetwork(); err != nil {
		return nil, fmt.Errorf("cannot make the private network: %w", err)
	}
	err = h.Do(func() error {
		if err := errors.Join(raiseLoopback(), h.addBridge()); err != nil {
			return err
		} else if err := h.addRules(); err != nil {
			log.Warn("functions cannot reach beyond this platform, for want of nftables; --cni-conf-dir gives them another network", "error", err)
		}
		return h.serve()
	})
	if err != nil {
		h.close()
		return nil, fmt.Errorf("cannot make the private network: %w", err)
	}
	return h, nil
}

// addBridge does what the plugin would, so that there is an address to listen on.
func (h *hub) addBridge() error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name, bridge.HardwareAddr = bridgeName, append([]byte{2, 0}, h.address.AsSlice()...) // or it would change with its ports
	address := &net.IPNet{IP: h.address.AsSlice(), Mask: net.CIDRMask(h.subnet.Bits(), 32)}
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("adding a bridge: %w", err)
	}
	return errors.Join(netlink.AddrAdd(bridge, &netlink.Addr{IPNet: address}), netlink.LinkSetUp(bridge))
}

// addRules forwards nothing, and redirects TCP that is not for the hub itself.
func (h *hub) addRules() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Name: "reprise", Family: nftables.TableFamilyIPv4})
	conn.AddChain(&nftables.Chain{
		Name: "forward", Table: table, Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyDrop),
	})
	egress := conn.AddChain(&nftables.Chain{
		Name: "egress", Table: table, Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest,
	})
	const destination = 16 // in the IPv4 header
	conn.AddRule(&nftables.Rule{Table: table, Chain: egress, Exprs: []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destination, Len: net.IPv4len},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: h.address.AsSlice()},
		&expr.Immediate{Register: 1, Data: binaryutil.BigEndian.PutUint16(egressPort)},
		&expr.Redir{RegisterProtoMin: 1},
	}})
	return conn.Flush()
}

func (h *hub) serve() error {
	gateway := newGatewayServer(http.HandlerFunc(h.serveGateway))
	h.closers = append(h.closers, gateway)
	for port, serve := range map[uint16]func(net.Listener){
		gatewayPort: func(l net.Listener) { _ = gateway.Serve(l) },
		egressPort:  func(l net.Listener) { relayAll(l, h.allowedDestination) },
		dnsPort:     func(l net.Listener) { relayAll(l, func(*net.TCPConn) (netip.AddrPort, bool) { return nameServer() }) },
	} {
		l, err := listenTCP(netip.AddrPortFrom(h.address, port))
		if err != nil {
			return err
		}
		h.closers = append(h.closers, l)
		go serve(l)
	}
	queries, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(h.address, dnsPort)))
	if err == nil {
		h.closers = append(h.closers, queries)
		go relayQueries(queries, nameServer)
	}
	return err
}

func (h *hub) close() {
	for _, c := range append(h.closers, h.Network) {
		_ = c.Close()
	}
}

func newGatewayServer(handler http.Handler) *http.Server {
	return &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
}

// serveGateway knows a replica by its address, which it has no capability to forge.
func (h *hub) serveGateway(w http.ResponseWriter, r *http.Request) {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	if gateway, ok := h.gateways.Load(peer.Addr()); ok {
		gateway.(http.Handler).ServeHTTP(w, r)
		return
	}
	http.Error(w, "the replica has been stopped", http.StatusServiceUnavailable)
}

func (h *hub) allowedDestination(conn *net.TCPConn) (netip.AddrPort, bool) {
	to := originalDestination(conn)
	return to, sandbox.IsOutside(to.Addr()) && !h.subnet.Contains(to.Addr())
}

// join takes in a replica that the plugins have connected.
func (h *hub) join(connected types.Result, gateway http.Handler) (leave func() error, err error) {
	result, err := current.GetResult(connected)
	if err != nil || len(result.IPs) == 0 {
		return nil, errors.Join(errors.New("CNI has given no address"), err)
	}
	for _, end := range result.Interfaces {
		if end.Sandbox != "" || end.Name == bridgeName {
			continue
		}
		err := h.Do(func() error {
			port, err := netlink.LinkByName(end.Name)
			if err != nil {
				return err
			}
			return netlink.LinkSetIsolated(port, true)
		})
		if err != nil {
			return nil, fmt.Errorf("cannot isolate the replica: %w", err)
		}
	}
	address, _ := netip.AddrFromSlice(result.IPs[0].Address.IP.To4())
	h.gateways.Store(address, gateway)
	return func() error {
		h.gateways.Delete(address)
		return nil
	}, nil
}
