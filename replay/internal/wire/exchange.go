// Package wire takes the bytes between a client and its server apart into exchanges.
//
// A Conversation is fed the plaintext of one connection, in order. It tells the protocol by the first bytes,
// also where those are not the first of the connection. The same code reads what a recorded guest said and
// what a changed program says in its place, so the two can be compared. All input is untrusted.
package wire

import (
	"cmp"
	"net/http"
	"strings"
	"time"
)

// MaxMessage bounds one body or reply. A connection with a larger one is not followed further.
const MaxMessage = 1 << 30

// A Protocol is one that a Conversation tells from the others.
type Protocol string

// The protocols. Other is any that is known only by who speaks when.
const (
	HTTP     Protocol = "http"
	Redis    Protocol = "redis"
	Postgres Protocol = "postgres"
	DNS      Protocol = "dns"
	Other    Protocol = "other"
	Dial     Protocol = "dial" // an attempt to connect that failed
)

// A Stamp says when bytes passed.
type Stamp struct {
	Event  uint64        `json:"event"`
	Thread uint32        `json:"thread"`
	Time   time.Duration `json:"timeNs"`
}

// An Ending says what became of an exchange.
type Ending string

// The endings.
const (
	Waiting  Ending = "" // no whole answer came
	Answered Ending = "answered"
	HungUp   Ending = "hung-up" // the server closed the connection first
)

// An Exchange is something that a client asked, and the answer.
type Exchange struct {
	Protocol Protocol `json:"protocol"`
	Peer     string   `json:"peer,omitempty"` // as dialled, if that is known
	TLS      bool     `json:"tls,omitempty"`
	Asked    Stamp    `json:"asked"` // its first byte
	Ended    Stamp    `json:"ended"`
	Ending   Ending   `json:"ending,omitempty"`

	Request  *Request  `json:"request,omitempty"`
	Response *Response `json:"response,omitempty"` // perhaps cut short

	// Statement is a Redis command, SQL, or a name with the type of its DNS query.
	Statement string   `json:"statement,omitempty"`
	Arguments [][]byte `json:"arguments,omitempty"` // Null among them is SQL's
	Step      Step     `json:"step,omitempty"`
	Formats   []byte   `json:"formats,omitempty"` // of the results, as SQL's Bind has them
	Data      []byte   `json:"data,omitempty"`    // what was sent in another protocol, or by COPY
	Columns   []byte   `json:"columns,omitempty"` // the message that describes Reply's rows, unless Reply has it
	Reply     []byte   `json:"reply,omitempty"`   // as on the wire

	Closes bool `json:"closes,omitempty"` // the server hung up after its Reply, in another protocol
	Errno  int  `json:"errno,omitempty"`  // of a Dial

	// Lacks says what could not be read. Mostly that is as the connection was not seen from its beginning.
	Lacks string `json:"lacks,omitempty"`
}

// LacksKey is the Lacks of a connection whose TLS could not be opened.
const LacksKey = "its plaintext, as the cipher is not AES-GCM or its key was not found"

// A Request is one of HTTP. Its body has no chunks, neither HTTP's nor S3's.
type Request struct {
	Method string      `json:"method"`
	Host   string      `json:"host"`
	Target string      `json:"target"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"body,omitempty"`
	HTTP2  bool        `json:"http2,omitempty"`
}

// A Response is one of HTTP. Its body has no chunks, but is compressed if its header says so.
type Response struct {
	Status  int         `json:"status"`
	Header  http.Header `json:"header"`
	Body    []byte      `json:"body,omitempty"`
	Trailer http.Header `json:"trailer,omitempty"`
}

// Name returns a line that says what was asked. Like all of an exchange, it is neither masked nor escaped.
func (x *Exchange) Name() string {
	switch x.Protocol {
	case HTTP:
		return x.Request.Method + " " + x.URL()
	case Redis:
		if x.Statement == "AUTH" || x.Statement == "HELLO" { // whose arguments are a password, and have no name that says so
			return x.Statement
		}
		return strings.Join(append([]string{x.Statement}, x.quotedArguments()...), " ")
	case Postgres:
		text := strings.Join(strings.Fields(x.Statement), " ")
		if len(x.Arguments) > 0 {
			text += " [" + strings.Join(x.quotedArguments(), ", ") + "]"
		}
		return text
	case DNS:
		return "DNS " + x.Statement
	case Dial:
		return "a connection to " + x.Peer
	}
	if x.Statement != "" {
		return x.Statement
	} else if len(x.Data) == 0 {
		return "a connection to " + x.Peer
	}
	return quote(x.Data) + " to " + cmp.Or(x.Peer, "an earlier connection")
}

// URL is that of an HTTP request.
func (x *Exchange) URL() string {
	scheme := "http://"
	if x.TLS {
		scheme = "https://"
	}
	host, target := cmp.Or(strings.Trim(x.Request.Host, Unknown), x.Peer), x.Request.Target
	if target == Unknown {
		target = "/..."
	} else if !strings.HasPrefix(target, "/") {
		return target
	}
	return scheme + host + target
}

// Result says in a few words how a statement ended. It gives none of the data that came back.
func (x *Exchange) Result() string {
	switch {
	case x.Ending != Answered || len(x.Reply) == 0:
		return "no answer"
	case x.Protocol == Redis:
		return redisResult(x.Reply)
	}
	return postgresResult(x.Reply)
}

func (x *Exchange) quotedArguments() (words []string) {
	for _, argument := range x.Arguments {
		words = append(words, quote(argument))
	}
	return words
}

func (x *Exchange) end(at Stamp, how Ending) { x.Ended, x.Ending = at, how }
