package conduct

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// unaddressed is the peer of sendmsg on a socket that is not connected. Only the witness has its address.
const unaddressed = "an address that is not in the log"

// Peer returns that of an act of that kind, by its name if it has one: the addresses of a service come and go.
func (a *Act) Peer() string {
	if _, port, err := net.SplitHostPort(a.Subject); err == nil && a.Detail != "" {
		return a.Detail + ":" + port
	}
	return a.Subject
}

func (f *Function) nameOf(peer string) string {
	host, _, _ := net.SplitHostPort(peer)
	return f.names[host]
}

func (d *description) isNameServer() bool { return d.datagrams && strings.HasSuffix(d.subject, ":53") }

func (p *process) madeSocket(t *thread, c *syscall) {
	const netlink, stream, typeBits = 16, 1, 0xf
	d := t.put(c.result, &description{role: unbound, subject: unaddressed, datagrams: c.args[1]&typeBits != stream})
	if c.args[0] == netlink {
		d.role = internal
	}
}

func (p *process) accepted(t *thread, c *syscall) {
	t.put(c.result, &description{role: accepted})
	t.dedicated = false
}

// aim gives a socket the peer that an argument names.
func (p *process) aim(t *thread, c *syscall, arg int) *description {
	peer, d := wire.PeerOf(c.at(arg)), t.describe(int32(c.args[0]))
	if peer == "" || d.role == internal {
		return nil
	}
	d.role, d.inherited, d.subject, d.name = dialled, false, p.function.intern([]byte(peer)), p.function.nameOf(peer)
	d.user = p.work(t)
	return d
}

// connecting makes no act for datagrams, as resolvers connect only to learn which address they would have.
func (p *process) connecting(t *thread, c *syscall) {
	if d := p.aim(t, c, 1); d != nil {
		if !d.datagrams {
			c.act = p.act(t, Peer, d.subject, d.name)
		}
		t.life.claim(testimony.Connect, d.subject, p.now, forever, c.act)
	}
}

func (p *process) connected(t *thread, c *syscall) {
	if t.life.settle(p.now); c.act == nil {
		return
	}
	failed := c.result < 0 && !slices.Contains([]int64{errInProgress, errInterrupted, errAlready, errIsConnected}, c.result)
	c.act.Refused = failed && (c.act.Refused || c.act.Count == 1)
}

func (p *process) addressing(t *thread, c *syscall) {
	if d := t.describe(int32(c.args[0])); c.args[4] != 0 && (d.datagrams || d.role != dialled && d.role != accepted) {
		if p.aim(t, c, 4) != nil {
			t.life.claim(testimony.Connect, d.subject, p.now, p.now+aftermath, nil) // TCP's fast open
		}
	}
}

func (p *process) exchanged(t *thread, d *description) *Act {
	a := p.touch(t, Peer, d.subject, d.name)
	a.Inherited = d.inherited || d.subject == unaddressed
	return a
}

// recognise tells by the calls and their timelines what a descriptor is.
func (p *process) recognise(t *thread, fd int32, d *description) {
	if p.serve(t, fd) != nil {
		d.role = accepted
	} else if text, ok := p.named[[2]uint64{uint64(p.log), p.event}]; ok && d.role == unknown {
		d.role, d.subject = dialled, text
		if _, target, isRequest := strings.Cut(text, " "); isRequest {
			if u, err := url.Parse(target); err == nil {
				d.subject = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "80"))
			}
		}
	}
}

func (p *process) bound(t *thread, c *syscall) {
	if d := t.describe(int32(c.args[0])); d.role == unbound && !d.datagrams {
		d.name = wire.PeerOf(c.at(1))
	}
}

func (p *process) listening(t *thread, c *syscall) {
	d := t.describe(int32(c.args[0]))
	where := cmp.Or(d.name, "any port")
	if address, err := netip.ParseAddrPort(where); err == nil && address.Port() == 0 {
		where = "any port"
	} else if err == nil {
		where = portText(int64(address.Port()))
	}
	d.role = internal
	p.act(t, Listen, where, "")
}

// answered takes the names from a name server's datagram.
func (p *process) answered(t *thread, datagram []byte) {
	name, addresses := parseAnswer(datagram)
	if name == "" {
		return
	}
	f, a := p.function, p.touch(t, Lookup, name, "")
	if f.names == nil || len(f.names) > 1<<16 {
		f.names = map[string]string{}
	}
	for _, address := range addresses {
		if f.names[address] = name; len(a.Detail) < maxArguments && !slices.Contains(strings.Fields(a.Detail), address) {
			a.Detail = strings.TrimSpace(a.Detail + " " + address)
		}
	}
}

// parseAnswer gives what it can of one that is cut short, or that other memory follows.
func parseAnswer(datagram []byte) (name string, addresses []string) {
	var parser dnsmessage.Parser
	header, err := parser.Start(datagram)
	if err != nil || !header.Response {
		return "", nil
	}
	question, err := parser.Question()
	if err != nil || parser.SkipAllQuestions() != nil {
		return "", nil
	}
	for answer, err := parser.Answer(); err == nil; answer, err = parser.Answer() {
		switch body := answer.Body.(type) {
		case *dnsmessage.AResource:
			addresses = append(addresses, netip.AddrFrom4(body.A).String())
		case *dnsmessage.AAAAResource:
			addresses = append(addresses, netip.AddrFrom16(body.AAAA).Unmap().String())
		}
	}
	return strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")), addresses
}
