package objects

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"github.com/reprise-faas/reprise/internal/s3auth"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxRemembered = 256
	// strangerLife spares a search for the secret at each read, if it is nowhere to be found.
	strangerLife = 10 * time.Second
)

// A Verdict says what an exchange was.
type Verdict struct {
	Use    *recording.ObjectUse // nil if it is no transfer of an object
	Writes bool
	// Name, if not empty, says that the response's body, of Content-Length bytes, is the Object source
	// with this name from Use.Offset on.
	Name string
}

// ExaminerConfig describes the function whose traffic is examined.
type ExaminerConfig struct {
	Environ []string
	// Files, if set, finds those that Environ names, which are then not this process's.
	Files s3auth.Locator
	// Keep stores content as a File source of the recording, and returns its name. Only Examine calls it.
	Keep    func(content []byte) (file string, err error)
	Forward Forward
	// Stores are the only peers that are asked for a proof. What is read from others is copied.
	Stores Stores
}

// A Forward is a local endpoint that stands in for a store. The zero value is none.
type Forward struct {
	Local        netip.AddrPort
	Scheme, Host string // of the store
}

// An Examiner recognises a function's transfers of objects. It is for one goroutine at a time.
type Examiner struct {
	config ExaminerConfig
	wallet *s3auth.Wallet
	named  hosts
	prover *prover

	uploads   *cache[[sha256.Size]byte, upload]
	kept      *cache[string, string]               // the files, by their content
	strangers *cache[[sha256.Size]byte, time.Time] // when no secret was found, by access key
	signedFor *cache[string, bool]                 // the hosts that have seen the function's credentials
}

// NewExaminer returns an Examiner.
func NewExaminer(c ExaminerConfig) *Examiner {
	authorities := c.Environ
	if c.Files != nil {
		authorities = nil // the system's will have to do
	}
	return &Examiner{
		config: c, wallet: s3auth.NewWalletAt(c.Environ, c.Files), named: hostsIn(c.Environ), prover: newProver(authorities),
		uploads:   newCache[[sha256.Size]byte, upload](maxUploads),
		kept:      newCache[string, string](maxRemembered),
		strangers: newCache[[sha256.Size]byte, time.Time](maxRemembered),
		signedFor: newCache[string, bool](maxRemembered),
	}
}

// Close ends the work in the background.
func (e *Examiner) Close() { e.prover.close() }

// Examine is called with each outbound exchange, in order, once the response's head is known. The first
// read of its kind waits for a proof: for at most half a second, and a quarter of all time.
func (e *Examiner) Examine(x Exchange) Verdict {
	t := recognise(x, e.named)
	switch {
	case t == nil:
		return Verdict{}
	case x.Method != http.MethodGet:
		return e.write(t)
	case x.Status != http.StatusOK && x.Status != http.StatusPartialContent,
		x.Response.Get("Etag") == "", t.request.Query.Has("uploadId"): // lists have no ETag
		return Verdict{}
	}
	body, placed := extentOf(x.Status, x.Response)
	v := Verdict{Use: t.use(body.offset, body.size)}
	if placed && body.size == 0 {
		return v
	}
	if v.Use.Copied = t.obstacle(placed); v.Use.Copied == "" {
		v.Name, v.Use.Copied = e.refer(t, body)
	}
	return v
}

// refer returns the name of a source for a read's body, or else why there is none.
func (e *Examiner) refer(t *transfer, body extent) (name, obstacle string) {
	c := claim{
		route:     route{Scheme: "http", Host: t.request.Host, Peer: unmapped(t.Peer), Proxy: t.proxied, Virtual: t.virtual},
		reference: reference{bucket: t.bucket, key: t.key, version: t.version(), etag: etagOf(t.Response), end: uint64(body.offset + body.size)},
		total:     body.total, encoding: encodingOf(t.Response), reach: t.reach(), region: e.wallet.Region(),
	}
	if f := e.config.Forward; c.route.Peer == f.Local {
		c.route = route{Scheme: f.Scheme, Host: f.Host, Virtual: t.virtual}
	}
	var allowed bool
	if c.route, allowed = e.config.Stores.confine(c.route); !allowed {
		return "", "its server is not one of the operator's object stores"
	}
	if t.signature != nil {
		c.region = cmp.Or(t.signature.Region, c.region)
	}
	c.signers, c.foreign = e.signers(t)

	proof := e.prover.prove(c)
	if proof.access == "" {
		return "", proof.obstacle
	}
	file, ok := e.kept.get(proof.access)
	if !ok {
		var err error
		if file, err = e.config.Keep([]byte(proof.access)); err != nil {
			return "", fmt.Sprintf("the way to the store could not be stored: %v", err)
		}
		e.kept.put(proof.access, file)
	}
	c.reference.access = file
	return c.reference.name(), ""
}

// signers returns the credentials with which to try a proof, and whether the request had others.
func (e *Examiner) signers(t *transfer) (signers []s3auth.Credentials, foreign bool) {
	if own, ok := e.signer(t.signature); ok {
		e.signedFor.put(plainHost(t.request.Host), true)
		return []s3auth.Credentials{own}, false
	}
	signers = []s3auth.Credentials{{}}
	// The URL may be a caller's, whose server must not learn the function's access key and token.
	if _, seen := e.signedFor.get(plainHost(t.request.Host)); seen || e.named.include(t.request.Host) {
		if usual, ok := e.wallet.Usual(); ok {
			signers = append(signers, usual)
		}
	}
	return signers, t.signature != nil
}

func (e *Examiner) signer(s *s3auth.Signature) (s3auth.Credentials, bool) {
	if s == nil {
		return s3auth.Credentials{}, false
	}
	id := sha256.Sum256(fmt.Append(nil, s.AccessKey, s.Presigned))
	if when, ok := e.strangers.get(id); ok && time.Since(when) < strangerLife {
		return s3auth.Credentials{}, false
	}
	own, ok := e.wallet.Signer(s)
	if !ok {
		e.strangers.put(id, time.Now())
	}
	return own, ok
}

func unmapped(p netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(p.Addr().Unmap(), p.Port()) }
