package fleet

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/durable"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// Namespaces returns their names, in order.
func (f *Fleet) Namespaces() []string {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Sorted(maps.Keys(f.namespaces))
}

// Namespace returns one by its name.
func (f *Fleet) Namespace(name string) (openfaas.FunctionNamespace, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	n, ok := f.namespaces[name]
	if err := openfaas.CheckLabel("namespace", name); err != nil {
		return n, openfaas.Errorf(http.StatusNotFound, "there is no such namespace: %v", err)
	} else if !ok {
		return n, openfaas.Errorf(http.StatusNotFound, "there is no namespace %s: make it with `faas-cli namespace create %[1]s`", name)
	}
	return n, nil
}

// PutNamespace creates a namespace, or with update changes its labels and annotations.
func (f *Fleet) PutNamespace(n openfaas.FunctionNamespace, update bool) error {
	if err := openfaas.CheckLabel("namespace", n.Name); err != nil {
		return err
	}
	return f.change(func() error {
		switch _, missing := f.Namespace(n.Name); {
		case update && missing != nil:
			return missing
		case !update && missing == nil:
			return openfaas.Errorf(http.StatusConflict, "namespace %s exists", n.Name)
		case n.Name == faas.StoreNamespace(faas.DefaultNamespace):
			return openfaas.Invalidf("the calls of %s are stored under the name %s: choose another", faas.DefaultNamespace, n.Name)
		}
		if err := durable.WriteJSON(f.namespacePath(n.Name), namespaceRecord{durable.Versioned{Format: durable.Format}, n}); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.namespaces[n.Name] = n
		return nil
	})
}

// DeleteNamespace removes one that has no function, with its secrets.
func (f *Fleet) DeleteNamespace(name string) error {
	return f.change(func() error {
		if _, err := f.Namespace(name); err != nil {
			return err
		} else if name == faas.DefaultNamespace {
			return openfaas.Invalidf("the default namespace cannot be removed")
		} else if len(f.Functions(name)) > 0 {
			return openfaas.Errorf(http.StatusConflict, "namespace %s has functions: remove them first", name)
		} else if err := durable.Remove(filepath.Join(f.Dir, name)); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.namespaces, name)
		return nil
	})
}
