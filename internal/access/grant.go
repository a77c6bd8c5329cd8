package access

import (
	"fmt"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
)

// A Role is a kind of thing that may be done in a namespace.
type Role string

// The roles. Reveal includes List; the others stand alone.
const (
	List    Role = "list"    // see functions, and the masked metadata of calls
	Reveal  Role = "reveal"  // see anything from a guest's memory
	Deploy  Role = "deploy"  // change functions and their secrets
	Operate Role = "operate" // say what is recorded and kept, and see who read what
)

func allRoles() []Role { return []Role{List, Reveal, Deploy, Operate} }

func (r Role) check() error {
	if !slices.Contains(allRoles(), r) {
		return fmt.Errorf("%.40q is not a role: choose from list, reveal, deploy and operate", string(r))
	}
	return nil
}

// A Grant is what the holder of some credentials may do. The zero value allows nothing.
type Grant struct {
	Name string `json:"name"` // AdminUser, or a token's
	// AllNamespaces includes those that are made later.
	AllNamespaces bool      `json:"allNamespaces"`
	Namespaces    []string  `json:"namespaces,omitempty"`
	Roles         []Role    `json:"roles"`
	Expires       time.Time `json:"expires,omitzero"`
}

// Admin returns the grant of the password, which is also that of whoever can write to the data folder.
func Admin() Grant { return Grant{Name: AdminUser, AllNamespaces: true, Roles: allRoles()} }

// Allows reports whether the grant has a role in a namespace, or for "" in all. The default namespace
// may go by either of its names.
func (g Grant) Allows(namespace string, role Role) bool {
	if !g.Has(role) {
		return false
	}
	return g.AllNamespaces || namespace != "" && slices.ContainsFunc(g.Namespaces, func(own string) bool {
		return faas.StoreNamespace(own) == faas.StoreNamespace(namespace)
	})
}

// Has reports whether the grant has a role anywhere.
func (g Grant) Has(role Role) bool {
	return slices.Contains(g.Roles, role) || role == List && slices.Contains(g.Roles, Reveal)
}

// includes reports whether other allows nothing more than g, and for no longer.
func (g Grant) includes(other Grant) bool {
	namespaces := other.Namespaces
	if other.AllNamespaces {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for _, role := range other.Roles {
			if !g.Allows(namespace, role) {
				return false
			}
		}
	}
	return g.Expires.IsZero() || !other.Expires.IsZero() && !other.Expires.After(g.Expires)
}
