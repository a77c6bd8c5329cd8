package fleet

import (
	"errors"
	"net/http"
	"os"

	"github.com/reprise-faas/reprise/provider/internal/durable"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

const (
	maxSecret  = 1 << 20
	maxSecrets = 1000 // in a namespace
)

// Secrets returns the names of a namespace's.
func (f *Fleet) Secrets(namespace string) ([]string, error) {
	if _, err := f.Namespace(namespace); err != nil {
		return nil, openfaas.Invalidf("%v", err)
	}
	return durable.List(f.secretPath(namespace, ""))
}

func (f *Fleet) checkSecretExists(namespace, name string) error {
	if err := errors.Join(openfaas.CheckLabel("namespace", namespace), openfaas.CheckSecretName(name)); err != nil {
		return err
	} else if _, err := os.Stat(f.secretPath(namespace, name)); err != nil {
		return openfaas.Errorf(http.StatusNotFound, "there is no secret %s in namespace %s", name, namespace)
	}
	return nil
}

// PutSecret creates a secret, or with update changes one, also in the replicas that have it.
func (f *Fleet) PutSecret(namespace, name string, value []byte, update bool) error {
	if len(value) > maxSecret {
		return openfaas.Errorf(http.StatusRequestEntityTooLarge, "the secret is over the limit of %d MiB", maxSecret>>20)
	} else if err := openfaas.CheckSecretName(name); err != nil {
		return err
	}
	return f.change(func() error {
		names, err := f.Secrets(namespace)
		switch missing := f.checkSecretExists(namespace, name); {
		case err != nil:
		case update && missing != nil:
			err = missing
		case !update && missing == nil:
			err = openfaas.Errorf(http.StatusConflict, "secret %s exists: change it with PUT", name)
		case !update && len(names) >= maxSecrets:
			err = openfaas.Invalidf("namespace %s is at its limit of %d secrets", namespace, maxSecrets)
		default:
			err = durable.WriteBytes(f.secretPath(namespace, name), value)
		}
		if err != nil {
			return err
		}
		for _, function := range f.Functions(namespace) {
			for _, box := range function.holdersOf(name) {
				err = errors.Join(err, box.SetSecret(name, value))
			}
		}
		return err
	})
}

// DeleteSecret removes a secret. The replicas that have it keep it.
func (f *Fleet) DeleteSecret(namespace, name string) error {
	return f.change(func() error {
		if err := f.checkSecretExists(namespace, name); err != nil {
			return err
		}
		return durable.Remove(f.secretPath(namespace, name))
	})
}

// readSecrets leaves out those that have been deleted.
func (f *Fleet) readSecrets(namespace string, names []string) map[string][]byte {
	values := map[string][]byte{}
	for _, name := range names {
		value, err := os.ReadFile(f.secretPath(namespace, name))
		if err != nil {
			f.Log.Warn("a replica does without a secret", "error", err)
			continue
		}
		values[name] = value
	}
	return values
}
