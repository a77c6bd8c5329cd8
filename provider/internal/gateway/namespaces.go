package gateway

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

var anyRole = []access.Role{access.List, access.Deploy, access.Operate}

func (g *Gateway) listNamespaces(r request) error {
	return r.reply(slices.DeleteFunc(g.fleet.Namespaces(), func(name string) bool { return !r.may(name, anyRole...) }))
}

func (g *Gateway) describeNamespace(r request) error {
	if err := r.need(r.PathValue("name"), anyRole...); err != nil {
		return err
	}
	n, err := g.fleet.Namespace(r.PathValue("name"))
	if err != nil {
		return err
	}
	return r.reply(n)
}

// namespaceBody reads the body, if the grant may change the namespace that it or the path names.
func (r request) namespaceBody() (n openfaas.FunctionNamespace, err error) {
	if err := r.decode(&n); err != nil {
		return n, err
	}
	inPath := r.PathValue("name")
	if n.Name = cmp.Or(n.Name, inPath); inPath != "" && inPath != n.Name {
		return n, openfaas.Invalidf("the path and the body name different namespaces")
	}
	return n, r.need(n.Name, access.Deploy)
}

func (g *Gateway) putNamespace(r request) error {
	n, err := r.namespaceBody()
	if err != nil {
		return err
	}
	return r.put(g.fleet.PutNamespace(n, r.isUpdate()))
}

func (g *Gateway) deleteNamespace(r request) error {
	n, err := r.namespaceBody()
	if err != nil {
		return err
	}
	return r.done(http.StatusAccepted, g.fleet.DeleteNamespace(n.Name))
}
