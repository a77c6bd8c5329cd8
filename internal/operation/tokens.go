package operation

import (
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/faas"
)

// Identify is for `reprise login`.
var Identify = &Operation[struct{}, access.Grant]{Route{
	Name: "identify", Method: http.MethodGet, Path: "/identity", Summary: "Say whose the credentials are, and what they allow.",
}, func(s *session, _ struct{}, yield func(access.Grant) error) error { return yield(s.Grant) }}

// CreateToken is `reprise token create`.
var CreateToken = &Operation[TokenQuery, NewToken]{Route{
	Name: "createToken", Method: http.MethodPost, Path: "/tokens",
	Summary: "Make a token, with no more roles, namespaces or time than the maker has.",
}, createToken}

// ListTokens is `reprise token ls`.
var ListTokens = &Operation[struct{}, access.Token]{Route{
	Name: "listTokens", Method: http.MethodGet, Path: "/tokens", Shape: Lines,
	Summary: "List the tokens that were made with these credentials.",
}, listTokens}

// RevokeToken is `reprise token revoke`.
var RevokeToken = &Operation[TokenName, TokenName]{Route{
	Name: "revokeToken", Method: http.MethodDelete, Path: "/tokens/{name}",
	Summary: "End a token, and all that were made with it.",
}, revokeToken}

// A TokenName names a token.
type TokenName struct {
	Name string `json:"name" query:"name" doc:"The token's name."`
}

// A TokenQuery describes a token to make.
type TokenQuery struct {
	TokenName
	Namespaces    []string      `query:"namespace" doc:"A namespace that it is for. By default openfaas-fn, or all that the maker names."`
	AllNamespaces bool          `query:"allNamespaces" doc:"It is for every namespace, now and later."`
	Roles         []string      `query:"role" doc:"A role that it has: list, reveal, deploy or operate. By default list."`
	Lifetime      time.Duration `query:"lifetime" doc:"How long it lasts. By default as long as its maker."`
}

// A NewToken is the only place where a token's secret is seen.
type NewToken struct {
	access.Token
	Secret string `json:"token"`
}

func createToken(s *session, q TokenQuery, yield func(NewToken) error) error {
	g := access.Grant{Name: q.Name, Namespaces: q.Namespaces, AllNamespaces: q.AllNamespaces}
	if len(g.Namespaces) == 0 && !g.AllNamespaces {
		if g.Namespaces = s.Grant.Namespaces; s.Grant.AllNamespaces {
			g.Namespaces = []string{faas.DefaultNamespace}
		}
	}
	for _, role := range q.Roles {
		g.Roles = append(g.Roles, access.Role(role))
	}
	if len(g.Roles) == 0 {
		g.Roles = []access.Role{access.List}
	}
	if q.Lifetime != 0 {
		g.Expires = time.Now().Add(q.Lifetime).UTC()
	}
	token, secret, err := access.TokensIn(s.Store.Home).Create(s.Grant, g)
	if err == nil {
		err = s.Opening(Subject{Token: token.Name})
	}
	if err != nil {
		return err
	}
	return yield(NewToken{token, secret})
}

func listTokens(s *session, _ struct{}, yield func(access.Token) error) error {
	tokens, err := access.TokensIn(s.Store.Home).List(s.Grant)
	return yieldAll(tokens, err, yield)
}

func revokeToken(s *session, q TokenName, yield func(TokenName) error) error {
	err := access.TokensIn(s.Store.Home).Revoke(s.Grant, q.Name)
	if err == nil {
		err = s.Opening(Subject{Token: q.Name})
	}
	if err != nil {
		return err
	}
	return yield(q)
}
