package openfaas

import (
	"cmp"
	"strings"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/faas"
)

const maxSecretName = 253

// A Name is a function's, with its namespace.
type Name struct{ Function, Namespace string }

// ParseName reads NAME or NAME.NAMESPACE. The namespace is that of the text, or else the one given, or
// else the default.
func ParseName(text, namespace string) Name {
	function, own, _ := strings.Cut(text, ".")
	return Name{function, cmp.Or(own, namespace, faas.DefaultNamespace)}
}

func (n Name) String() string { return n.Function + "." + n.Namespace }

// Check says what is wrong with a name, if anything.
func (n Name) Check() error {
	return cmp.Or(CheckLabel("function", n.Function), CheckLabel("namespace", n.Namespace))
}

// CheckLabel checks the name of a function or a namespace.
func CheckLabel(kind, name string) error {
	if !access.ValidName(name) {
		return Invalidf("%.80q is no name for a %s: the limit is 1 to 63 lower-case letters, digits and inner dashes", name, kind)
	}
	return nil
}

// CheckSecretName checks a name that will be a file's.
func CheckSecretName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if name == "" || len(name) > maxSecretName || name[0] == '.' || strings.Trim(name, allowed) != "" {
		return Invalidf("%.80q is no name for a secret: the limit is 1 to %d letters, digits, dashes, underscores and dots, with no dot first", name, maxSecretName)
	}
	return nil
}
