package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// maxSystemBody has room for the largest secret in base64.
const maxSystemBody = 2 << 20

type grantKey struct{}

// A request is one to /system/, whose credentials are valid.
type request struct {
	*http.Request
	w     http.ResponseWriter
	grant access.Grant
}

func (g *Gateway) systemRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(request) error{
		"GET /system/info": g.info,
		"GET /system/logs": g.logs,

		"GET /system/functions":              g.listFunctions,
		"POST /system/functions":             g.deploy,
		"PUT /system/functions":              g.deploy,
		"DELETE /system/functions":           g.deleteFunction,
		"GET /system/function/{name}":        g.describeFunction,
		"POST /system/scale-function/{name}": g.scale,

		"GET /system/secrets":    g.listSecrets,
		"POST /system/secrets":   g.putSecret,
		"PUT /system/secrets":    g.putSecret,
		"DELETE /system/secrets": g.deleteSecret,

		"GET /system/namespaces":             g.listNamespaces,
		"GET /system/namespace/{name...}":    g.describeNamespace,
		"POST /system/namespace/{name...}":   g.putNamespace,
		"PUT /system/namespace/{name...}":    g.putNamespace,
		"DELETE /system/namespace/{name...}": g.deleteNamespace,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fail(w, r, serve(request{r, w, r.Context().Value(grantKey{}).(access.Grant)}))
		})
	}
	return mux
}

// serveSystem answers nothing without credentials, not even whether a route exists.
func (g *Gateway) serveSystem(w http.ResponseWriter, r *http.Request) {
	grant, err := g.Authority.Authenticate(r)
	if err != nil {
		// A browser would remember the password for the pages of functions, which share this origin.
		if r.Header.Get("Sec-Fetch-Dest") == "" {
			w.Header().Set("WWW-Authenticate", `Basic realm="Restricted"`)
		}
		fail(w, r, openfaas.Errorf(http.StatusUnauthorized, "%v: see `faas-cli login`", err))
		return
	}
	g.system.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), grantKey{}, grant)))
}

// may reports whether the grant has one of some roles in a namespace, or for "" in all.
func (r request) may(namespace string, roles ...access.Role) bool {
	for _, role := range roles {
		if r.grant.Allows(namespace, role) {
			return true
		}
	}
	return false
}

// need says the same of a namespace that exists and of one that does not.
func (r request) need(namespace string, roles ...access.Role) error {
	if r.may(namespace, roles...) {
		return nil
	}
	return openfaas.Errorf(http.StatusForbidden, "this needs the role %s in %.80s, which %s does not have",
		roles[0], cmp.Or(namespace, "all namespaces"), r.grant.Name)
}

// namespace returns the one that a body names, or else the query, or else the default.
func (r request) namespace(inBody string) string {
	return cmp.Or(inBody, r.URL.Query().Get("namespace"), faas.DefaultNamespace)
}

// name reads NAME or NAME.NAMESPACE.
func (r request) name(text, namespace string) openfaas.Name {
	return openfaas.ParseName(text, r.namespace(namespace))
}

// decode reads the body, which may be empty.
func (r request) decode(value any) error {
	if err := limitBody(r.w, r.Request, maxSystemBody); err != nil {
		return err
	}
	control := http.NewResponseController(r.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience))
	text, err := io.ReadAll(r.Body)
	if _ = control.SetReadDeadline(time.Time{}); err == nil && len(text) > 0 {
		err = json.Unmarshal(text, value)
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err != nil && !tooLarge {
		return openfaas.Invalidf("the body is not the JSON that this route takes: %.200v", err)
	}
	return err
}

func (r request) reply(value any) error {
	r.w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(r.w).Encode(value) // the client has left
	return nil
}

// done answers with a status, unless there is an error.
func (r request) done(status int, err error) error {
	if err == nil {
		r.w.WriteHeader(status)
	}
	return err
}

func (r request) isUpdate() bool { return r.Method == http.MethodPut }

// put answers a POST or a PUT.
func (r request) put(err error) error {
	if r.isUpdate() {
		return r.done(http.StatusAccepted, err)
	}
	return r.done(http.StatusCreated, err)
}

func (g *Gateway) info(r request) error {
	return r.reply(openfaas.GatewayInfo{
		Provider: openfaas.ProviderInfo{Name: "reprise", Orchestration: "containerd", Version: g.Version}, Version: g.Version, Arch: "x86_64",
	})
}
