package objects

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/s3auth"
)

const (
	maxWait = 500 * time.Millisecond
	// waitShare is the inverse of the share of time that may go into waiting, so that a slow store with
	// many prefixes does not starve the guests' rings.
	waitShare    = 4
	proofTimeout = 10 * time.Second
	maxProofs    = 4096
	maxProving   = 8

	proofLife   = time.Minute     // of an answer, for or against
	failureLife = 2 * time.Second // of an attempt that has settled nothing

	unproven = "the store had not yet confirmed that the version can be read again; later reads will be references"
)

// A claim is that the version which a guest has read can be read again.
type claim struct {
	route     route
	region    string
	signers   []s3auth.Credentials // to try, in order
	foreign   bool                 // the guest's request had credentials that are not among them
	reference reference
	total     int64
	encoding  string
	reach     string // the keys of the bucket that the answer holds for
}

// subject is the same for all claims that one proof settles.
func (c *claim) subject() [sha256.Size]byte {
	r := c.route
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %v %t %t %q %q %t %q %q",
		r.Scheme, r.Host, r.Peer, r.Proxy, r.Virtual, c.region, c.signers, c.foreign, c.reference.bucket, c.reach))
}

// A proof is the answer to a claim.
type proof struct {
	access   string // as it is stored; empty if the claim does not hold
	obstacle string // then, why
}

// A trial is the latest proof for a subject.
type trial struct {
	proof
	expires time.Time // after that it is still used, while it is renewed
	running bool
}

// A prover tries claims, and remembers the answers.
type prover struct {
	environ []string
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// These belong to the caller of prove.
	maxWait  time.Duration
	patience time.Duration
	earned   time.Time // until when patience has been added

	mu      sync.Mutex
	trials  *cache[[sha256.Size]byte, *trial]
	proving int
	last    string // the latest access, which most trials can share
}

func newProver(environ []string) *prover {
	p := &prover{environ: environ, trials: newCache[[sha256.Size]byte, *trial](maxProofs), maxWait: maxWait}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *prover) close() {
	p.cancel()
	p.workers.Wait()
}

// prove waits only if the claim's subject is new.
func (p *prover) prove(c claim) proof {
	subject := c.subject()
	p.mu.Lock()
	defer p.mu.Unlock()
	t, known := p.trials.get(subject)
	if !known {
		t = &trial{proof: proof{obstacle: unproven}}
		p.trials.put(subject, t)
	}
	if t.running || time.Now().Before(t.expires) || p.proving == maxProving {
		return t.proof
	}
	t.running = true
	p.proving++
	done := make(chan struct{})
	p.workers.Go(func() {
		defer close(done)
		p.run(t, &c)
	})
	if !known {
		p.mu.Unlock()
		p.await(done)
		p.mu.Lock()
	}
	return t.proof
}

func (p *prover) await(done <-chan struct{}) {
	began := time.Now()
	p.patience = min(p.maxWait, p.patience+began.Sub(p.earned)/waitShare)
	select {
	case <-done:
	case <-time.After(p.patience):
	}
	p.patience, p.earned = p.patience-time.Since(began), began
}

func (p *prover) run(t *trial, c *claim) {
	ctx, cancel := context.WithTimeout(p.ctx, proofTimeout)
	defer cancel()
	var a access
	var err error
	for _, signer := range c.signers {
		if a, err = p.try(ctx, c, signer); err == nil || passing(err) {
			break
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.proving--
	t.running, t.expires = false, time.Now().Add(proofLife)
	refused, _ := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		if content, _ := json.Marshal(a); string(content) != p.last {
			p.last = string(content)
		}
		t.proof = proof{access: p.last}
	case passing(err), refused != nil && refused.gone(): // that says nothing of other versions
		t.expires = time.Now().Add(failureLife)
		t.obstacle = fmt.Sprintf("asking %v for the version failed (%v); it must be within the recorder's reach", c.route, err)
	case refused != nil && refused.denied() && c.foreign:
		t.proof = proof{obstacle: "the request was signed with a secret that is not in the function's variables or secret files, " +
			"and the version cannot be read without it; give the function credentials with s3:GetObjectVersion"}
	case refused != nil && refused.denied():
		t.proof = proof{obstacle: fmt.Sprintf("the function may not read by version (%v); allow it s3:GetObjectVersion", err)}
	default:
		t.proof = proof{obstacle: fmt.Sprintf("reading by version does not work (%v); use a store that supports it", err)}
	}
}

// try reads the last byte that the guest was sent, as a replay would.
func (p *prover) try(ctx context.Context, c *claim, signer s3auth.Credentials) (access, error) {
	a := access{Version: accessVersion, route: c.route, Region: c.region, Credentials: signer}
	store := newClient(a, p.environ)
	store.transport.DisableKeepAlives = true
	response, err := store.fetch(ctx, c.reference, c.reference.end-1, c.reference.end)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	if got, _ := extentOf(response.StatusCode, response.Header); got.total != c.total || encodingOf(response.Header) != c.encoding {
		return a, fmt.Errorf("%w: its size or encoding is not what the function got", errDiffers)
	}
	if response.TLS != nil {
		chain := response.TLS.VerifiedChains[0]
		a.Root = chain[len(chain)-1].Raw
	}
	_, err = io.Copy(io.Discard, response.Body)
	return a, err
}
