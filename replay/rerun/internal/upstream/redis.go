package upstream

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

// emulateRedis returns the reply to a command where that does not depend on what the server holds, or else "".
func emulateRedis(x *wire.Exchange) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(x.Arguments, func(a []byte) bool { return slices.Contains(words, strings.ToUpper(string(a))) })
	}
	switch x.Statement {
	case "HELLO":
		head, version := "*8\r\n", "2"
		if len(x.Arguments) > 0 && string(x.Arguments[0]) == "3" {
			head, version = "%4\r\n", "3"
		}
		return head + bulk("server") + bulk("redis") + bulk("version") + bulk("7.0.0") + bulk("proto") + ":" + version + "\r\n" + bulk("mode") + bulk("standalone")
	case "PING":
		if len(x.Arguments) > 0 {
			return bulk(string(x.Arguments[0]))
		}
		return "+PONG\r\n"
	case "INFO":
		return bulk("# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\nloading:0\r\nrole:master\r\n")
	case "COMMAND":
		return "*0\r\n"
	case "CLIENT":
		if has("ID") {
			return ":1\r\n"
		}
	case "SET":
		if len(x.Arguments) > 2 && has("NX", "XX", "GET") {
			return ""
		}
	case "AUTH", "SELECT", "QUIT", "READONLY", "MULTI", "DISCARD", "WATCH", "UNWATCH", "SETEX", "PSETEX", "MSET", "HMSET", "LTRIM":
	default:
		return ""
	}
	return "+OK\r\n"
}

// A transaction has the commands that were queued since a MULTI.
type transaction struct {
	replies []string // as they would be emulated, or ""
	strays  bool     // one of them is not in the recording
}

func (c *connection) serveRedis() {
	var open *transaction
	for {
		x, size, err := wire.ReadCommand(c.buffer)
		if err != nil || size == 0 && !c.fill() {
			return
		} else if size == 0 {
			continue
		}
		c.buffer = c.buffer[size:]
		m, reply := c.server.find(c.opened(x)), emulateRedis(x)
		if m.source == script.Borrowed && (likeness.IsWrite(x) && reply != "" || x.Statement == "EXEC") {
			m = match{}
		}
		switch {
		case x.Statement == "MULTI":
			open = new(transaction)
		case open != nil && x.Statement != "EXEC" && x.Statement != "DISCARD":
			if open.replies, open.strays = append(open.replies, reply), open.strays || m.Exchange == nil; reply != "" {
				reply = "+QUEUED\r\n"
			}
		case open != nil && x.Statement == "EXEC" && (open.strays || m.Exchange == nil): // the recorded reply is that of other commands
			if m = (match{}); !slices.Contains(open.replies, "") {
				reply = fmt.Sprintf("*%d\r\n%s", len(open.replies), strings.Join(open.replies, ""))
			}
			fallthrough
		default:
			open = nil
		}
		switch {
		case m.Exchange != nil:
			reply = string(m.Reply)
		case reply != "":
			m = emulated
		default:
			reply = "-ERR " + refusal + "\r\n"
		}
		if c.server.use(x, m); c.ends(m) {
			return
		}
		if c.send([]byte(reply)); x.Statement == "QUIT" {
			return
		}
	}
}
