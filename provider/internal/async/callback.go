package async

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	callbackPatience = 30 * time.Second
	firstRetry       = 500 * time.Millisecond
	lastRetry        = 5 * time.Minute // the delay doubles up to this
)

func checkCallback(text string, local bool) error {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return openfaas.Invalidf("X-Callback-Url must be an http or https URL, and not %.80q", text)
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil {
		return checkAddress(address, local)
	}
	return nil
}

// checkAddress keeps a caller, who needs no credentials, from what only this machine should reach.
func checkAddress(address netip.Addr, local bool) error {
	if sandbox.IsOutside(address) || local && address.IsLoopback() {
		return nil
	}
	return openfaas.Invalidf("no callback goes to %s: a link-local address is never allowed, and loopback only for a caller on this machine", address)
}

// callBack posts a result, and reports whether that is over with. It is not if the queue has stopped.
func (q *Queue) callBack(path string) (over bool) {
	for delay := firstRetry; ; delay *= 2 {
		select {
		case q.callbacks <- struct{}{}:
		case <-q.closing.Done():
			return false
		}
		again, err := q.post(path)
		<-q.callbacks
		switch {
		case err == nil:
			return true
		case q.closing.Err() != nil:
			return false
		case !again || delay > lastRetry:
			q.Log.Warn("a callback is given up", "error", err)
			return true
		case !q.pause(delay):
			return false
		}
	}
}

func (q *Queue) post(path string) (again bool, err error) {
	f, err := openFile(path)
	if err != nil {
		return true, err
	}
	defer f.Close()
	ctx, cancel := context.WithTimeout(q.closing, callbackPatience)
	defer cancel()
	request, err := f.callback(ctx)
	if err != nil {
		return false, err
	}
	status, err := q.send(request, f.Local)
	switch {
	case err != nil:
		return openfaas.StatusOf(err) != http.StatusBadRequest, fmt.Errorf("%s: %w", f.Name(), err)
	case status >= http.StatusBadRequest:
		return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests,
			fmt.Errorf("%s: %s answers %d", f.Name(), request.URL.Host, status)
	}
	return false, nil
}

func (f *file) callback(ctx context.Context) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.Callback, f.newBody())
	if err != nil {
		return nil, err
	}
	if request.ContentLength = f.body.Size(); request.ContentLength == 0 {
		request.Body = http.NoBody
	}
	h := f.Result.Header
	h.Del("X-Callback-Url") // or a function could have its results go round for ever
	h.Set("X-Call-Id", f.Header.Get("X-Call-Id"))
	h.Set("X-Function-Name", f.Function)
	h.Set("X-Function-Status", strconv.Itoa(f.Result.Status))
	h.Set("X-Duration-Seconds", fmt.Sprintf("%f", f.Result.Duration.Seconds()))
	if request.Header = h; request.URL.User != nil {
		password, _ := request.URL.User.Password()
		request.SetBasicAuth(request.URL.User.Username(), password)
	}
	return request, nil
}

// send follows no redirect, and checks the address that a name has resolved to.
func (q *Queue) send(request *http.Request, local bool) (status int, err error) {
	if slices.Contains(sandbox.GatewayNames(), request.URL.Hostname()) {
		r := newResponse(false)
		q.Gateway.ServeHTTP(r, request)
		return r.checked().Status, nil
	}
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		peer, _ := netip.ParseAddrPort(address)
		return checkAddress(peer.Addr(), local)
	}}
	response, err := (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}
