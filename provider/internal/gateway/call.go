package gateway

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/async"
	"github.com/reprise-faas/reprise/provider/internal/fleet"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

const (
	maxCallBody = 1 << 30
	// A smallBody is read before its call takes a place on a replica, and is sent in one piece with the head.
	smallBody    = 64 << 10
	bodyPatience = time.Minute

	callIDHeader = "X-Call-Id"
)

var callMethods = []string{
	http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions,
}

// An address is a function, and the path and query that it gets.
type address struct {
	openfaas.Name
	target string
}

func parseAddress(path string, r *http.Request) address {
	name, rest, _ := strings.Cut(path, "/")
	if r.URL.RawQuery != "" {
		rest += "?" + r.URL.RawQuery
	}
	return address{openfaas.ParseName(name, ""), "/" + rest}
}

// stamp adds the gateway's headers to a request, and to its response those that the caller is told.
func stamp(w http.ResponseWriter, r *http.Request) (parent uuid.UUID) {
	parent, _ = fleet.Caller(r)
	h := r.Header
	h.Del(faas.InvocationHeader)
	h.Del(faas.ParentHeader)
	for name := range h { // which a watchdog would turn into the same variables
		if strings.Contains(name, "_") && strings.HasPrefix(strings.ReplaceAll(strings.ToLower(name), "_", "-"), "x-reprise-") {
			delete(h, name)
		}
	}
	if h.Get(callIDHeader) == "" {
		h[callIDHeader] = []string{uuid.Must(uuid.NewV7()).String()} // by its time, a command knows to wait for the call
		w.Header()[callIDHeader] = h[callIDHeader]
	}
	h["X-Start-Time"] = []string{strconv.FormatInt(time.Now().UnixNano(), 10)}
	w.Header()["X-Start-Time"] = h["X-Start-Time"]
	if caller, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		h["X-Forwarded-For"] = []string{strings.Join(append(h["X-Forwarded-For"], caller), ", ")}
	}
	h["X-Forwarded-Host"] = []string{cmp.Or(h.Get("X-Forwarded-Host"), r.Host)}
	return parent
}

// call answers /function/.
func (g *Gateway) call(w http.ResponseWriter, r *http.Request, to address) error {
	if !slices.Contains(callMethods, r.Method) {
		return allowOnly(w, callMethods...)
	}
	parent := stamp(w, r)
	function, err := g.fleet.Function(to.Name)
	if err = cmp.Or(err, limitBody(w, r, maxCallBody)); err == nil && r.ContentLength > 0 && r.ContentLength <= smallBody {
		err = holdBody(w, r)
	}
	if err != nil {
		return err
	}
	_, err = g.invoke(w, r, function, to.target, parent)
	return err
}

func holdBody(w http.ResponseWriter, r *http.Request) error {
	control, body := http.NewResponseController(w), make([]byte, r.ContentLength)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	if _, err := io.ReadFull(r.Body, body); err != nil {
		return openfaas.Invalidf("the body has not come whole within the limit of %v: %v", bodyPatience, err)
	}
	_ = control.SetReadDeadline(time.Time{})
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, _ = r.GetBody()
	return nil
}

// enqueue answers /async-function/.
func (g *Gateway) enqueue(w http.ResponseWriter, r *http.Request, to address) error {
	if r.Method != http.MethodPost {
		return allowOnly(w, http.MethodPost)
	}
	_, isReplica := fleet.Caller(r)
	caller, _, _ := net.SplitHostPort(r.RemoteAddr)
	c := async.Call{
		Function: to.Function, Namespace: to.Namespace, Target: to.target, Host: r.Host, Header: r.Header, Parent: stamp(w, r),
		Callback: r.Header.Get("X-Callback-Url"), Local: !isReplica && net.ParseIP(caller).IsLoopback(),
	}
	if _, err := g.fleet.Function(to.Name); err != nil {
		return err
	} else if err := limitBody(w, r, async.MaxBody); err != nil {
		return err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(10 * bodyPatience))
	if err := g.queue.Add(c, r.Body); err != nil {
		return err
	}
	w.WriteHeader(http.StatusAccepted)
	return nil
}

func (g *Gateway) invokeQueued(c *async.Call, body *io.SectionReader, w http.ResponseWriter) (made bool) {
	<-g.opened
	r, _ := http.NewRequest(http.MethodPost, "/", body)
	r.Host, r.Header, r.ContentLength = c.Host, c.Header.Clone(), body.Size()
	r.Header.Del("Upgrade")
	function, err := g.fleet.Function(c.Name())
	if err == nil {
		made, err = g.invoke(w, r, function, c.Target, c.Parent)
	}
	fail(w, r, err)
	return made && !errors.Is(err, errCutOff) || openfaas.StatusOf(err) == http.StatusNotFound
}
