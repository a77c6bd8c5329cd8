// Package network connects replicas, through CNI.
//
// The private network changes nothing on the machine: no interface, route, rule or sysctl. Its bridge is in
// a namespace of its own, the hub, where replicas' ports are isolated from each other. A rule there turns
// every outbound TCP connection to this process, which checks the address and makes the connection anew
// from the machine's own namespace. So a tenant reaches neither the machine's loopback nor a cloud's
// metadata service.
//
// Calls do not cross the bridge: the platform makes its sockets inside the replica's namespace.
package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/types"
	"github.com/containernetworking/cni/pkg/version"
	"github.com/vishvananda/netlink"

	"github.com/reprise-faas/reprise/provider/internal/namespace"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	pluginPatience = 30 * time.Second
	// ownGatewayPort is on a replica's loopback, where there is no hub to have the gateway.
	ownGatewayPort = 18080
)

// Config describes a Network.
type Config struct {
	Dir        string   // for state that need not outlive the process
	ConfigDir  string   // has an existing network's CNI configuration; the private one is used if it is ""
	PluginDirs []string // by default the usual ones
	Subnet     netip.Prefix
	// HostPorts are ports of the machine's loopback that replicas have on their own.
	HostPorts []int
	Log       *slog.Logger
}

// A Network is safe for concurrent use.
type Network struct {
	Config
	cni  *libcni.CNIConfig
	list *libcni.NetworkConfigList
	hub  *hub // nil for an existing network
}

// Open sets a network up.
func Open(c Config) (n *Network, err error) {
	if len(c.PluginDirs) == 0 {
		c.PluginDirs = []string{"/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"}
	}
	runner := &invoke.DefaultExec{RawExec: &invoke.RawExec{}, PluginDecoder: version.PluginDecoder{}}
	n = &Network{Config: c, cni: libcni.NewCNIConfigWithCacheDir(c.PluginDirs, filepath.Join(c.Dir, "cache"), runner)}
	if c.ConfigDir != "" {
		n.list, err = firstNetwork(c.ConfigDir)
	} else {
		n.list, err = libcni.ConfListFromBytes(fmt.Appendf(nil, privateNetwork, bridgeName, c.Subnet, filepath.Join(c.Dir, "addresses")))
	}
	if err != nil {
		return nil, err
	}
	for _, plugin := range n.list.Plugins {
		if _, err := invoke.FindInPath(plugin.Network.Type, c.PluginDirs); err != nil {
			return nil, fmt.Errorf("the CNI plugin %s is not in %s: install it, as with `apt-get install containernetworking-plugins`, or give --cni-bin-dir",
				plugin.Network.Type, strings.Join(c.PluginDirs, ", "))
		}
	}
	if c.ConfigDir == "" {
		n.hub, err = openHub(c.Subnet, c.Log)
	}
	return n, err
}

// firstNetwork chooses as Kubernetes does.
func firstNetwork(dir string) (*libcni.NetworkConfigList, error) {
	files, err := libcni.ConfFiles(dir, []string{".conflist", ".conf", ".json"})
	if slices.Sort(files); err != nil || len(files) == 0 {
		return nil, cmp.Or(err, fmt.Errorf("%s has no CNI configuration", dir))
	}
	text, err := os.ReadFile(files[0])
	if err == nil && filepath.Ext(files[0]) != ".conflist" {
		var single *libcni.PluginConfig
		if single, err = libcni.NetworkPluginConfFromBytes(text); err == nil {
			text = fmt.Appendf(nil, `{"cniVersion": %q, "name": %q, "plugins": [%s]}`, single.Network.CNIVersion, single.Network.Name, text)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files[0], err)
	}
	return libcni.ConfListFromBytes(text)
}

// Close ends the network, once no replica is attached.
func (n *Network) Close() {
	if n.hub != nil {
		n.hub.close()
	}
}

// GatewayURL is where replicas call other functions.
func (n *Network) GatewayURL() string {
	if n.hub == nil {
		return fmt.Sprint("http://127.0.0.1:", ownGatewayPort)
	}
	return fmt.Sprint("http://gateway:", gatewayPort)
}

// NameFiles returns a replica's /etc/hosts and /etc/resolv.conf.
func (n *Network) NameFiles(hostname string) (hosts, resolver []byte) {
	hosts = fmt.Appendf(nil, "127.0.0.1 localhost %s\n::1 ip6-localhost\n", hostname)
	resolver, _ = os.ReadFile(resolverFile) // without one there is no DNS
	if n.hub == nil {
		if upstream, err := os.ReadFile("/run/systemd/resolve/resolv.conf"); err == nil { // the usual one names loopback
			resolver = upstream
		}
		return hosts, resolver
	}
	hosts = fmt.Appendf(hosts, "%s %s\n", n.hub.address, strings.Join(sandbox.GatewayNames(), " "))
	own := fmt.Appendln(nil, "nameserver", n.hub.address)
	for line := range strings.Lines(string(resolver)) {
		if strings.HasPrefix(line, "search") || strings.HasPrefix(line, "options") {
			own = append(own, line...)
		}
	}
	return hosts, own
}

// An Attachment is a replica on the network.
type Attachment struct {
	inside namespace.Network
	undo   []func() error
}

// Attach connects a container's namespace, before its process starts. Gateway answers its calls.
func (n *Network) Attach(id, namespacePath string, gateway http.Handler) (_ *Attachment, err error) {
	a := new(Attachment)
	if a.inside, err = namespace.OpenNetwork(namespacePath); err != nil {
		return nil, err
	}
	a.undo = append(a.undo, a.inside.Close)
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Close())
		}
	}()
	// By this path the plugins find it even after the container has ended.
	conf := &libcni.RuntimeConf{ContainerID: id, NetNS: fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), a.inside.Fd()), IfName: "eth0"}
	a.undo = append(a.undo, func() error {
		return n.runPlugins(func(ctx context.Context) error { return n.cni.DelNetworkList(ctx, n.list, conf) })
	})
	var result types.Result
	err = n.runPlugins(func(ctx context.Context) (err error) {
		result, err = n.cni.AddNetworkList(ctx, n.list, conf)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("CNI: %w", err)
	} else if err := a.inside.Do(raiseLoopback); err != nil {
		return nil, err
	}
	for _, port := range n.HostPorts {
		host := netip.AddrPortFrom(loopback, uint16(port))
		if err := a.listen(port, func(l net.Listener) { relayAll(l, func(*net.TCPConn) (netip.AddrPort, bool) { return host, true }) }); err != nil {
			return nil, err
		}
	}
	if n.hub == nil {
		server := newGatewayServer(gateway)
		a.undo = append(a.undo, server.Close)
		return a, a.listen(ownGatewayPort, func(l net.Listener) { _ = server.Serve(l) })
	}
	leave, err := n.hub.join(result, gateway)
	if err == nil {
		a.undo = append(a.undo, leave)
	}
	return a, err
}

// Forget frees what a container of an earlier run had on an existing network.
func (n *Network) Forget(id string) {
	if n.hub == nil {
		_ = n.runPlugins(func(ctx context.Context) error {
			return n.cni.DelNetworkList(ctx, n.list, &libcni.RuntimeConf{ContainerID: id, IfName: "eth0"})
		})
	}
}

func (n *Network) runPlugins(f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), pluginPatience)
	defer cancel()
	if n.hub == nil {
		return f(ctx)
	}
	return n.hub.Do(func() error { return f(ctx) })
}

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func raiseLoopback() error {
	link, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

func (a *Attachment) listen(port int, serve func(net.Listener)) error {
	return a.inside.Do(func() error {
		l, err := listenTCP(netip.AddrPortFrom(loopback, uint16(port)))
		if err == nil {
			a.undo = append(a.undo, func() error { _ = l.Close(); return nil }) // its server may have
			go serve(l)
		}
		return err
	})
}

// Dial connects to a port on the replica's loopback.
func (a *Attachment) Dial(ctx context.Context, port int) (conn *net.TCPConn, err error) {
	err = a.inside.Do(func() error {
		dialer := net.Dialer{KeepAlive: -1}
		for _, address := range []netip.Addr{loopback, netip.IPv6Loopback()} {
			if conn, err = dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, netip.AddrPortFrom(address, uint16(port))); err == nil {
				break
			}
		}
		return err
	})
	return conn, err
}

// Close takes the replica off the network.
func (a *Attachment) Close() (err error) {
	for _, undo := range slices.Backward(a.undo) {
		err = errors.Join(err, undo())
	}
	return err
}
