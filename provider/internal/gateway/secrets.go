package gateway

import (
	"net/http"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

func (g *Gateway) listSecrets(r request) error {
	namespace := r.namespace("")
	if err := r.need(namespace, access.Deploy); err != nil {
		return err
	}
	names, err := g.fleet.Secrets(namespace)
	if err != nil {
		return err
	}
	list := []openfaas.Secret{}
	for _, name := range names {
		list = append(list, openfaas.Secret{Name: name, Namespace: namespace})
	}
	return r.reply(list)
}

// secret reads the body, if the grant may change what that names.
func (r request) secret() (s openfaas.Secret, err error) {
	if err := r.decode(&s); err != nil {
		return s, err
	}
	if s.Namespace = r.namespace(s.Namespace); len(s.RawValue) == 0 {
		s.RawValue = []byte(s.Value)
	}
	return s, r.need(s.Namespace, access.Deploy)
}

func (g *Gateway) putSecret(r request) error {
	s, err := r.secret()
	if err != nil {
		return err
	}
	return r.put(g.fleet.PutSecret(s.Namespace, s.Name, s.RawValue, r.isUpdate()))
}

func (g *Gateway) deleteSecret(r request) error {
	s, err := r.secret()
	if err != nil {
		return err
	}
	return r.done(http.StatusAccepted, g.fleet.DeleteSecret(s.Namespace, s.Name))
}
