package fleet

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/durable"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// A record is what is kept of a function.
type record struct {
	durable.Versioned
	Deployment openfaas.FunctionDeployment `json:"deployment"`
	Image      sandbox.Image               `json:"image"`
	Replicas   int                         `json:"replicas"` // as last asked for
	Created    time.Time                   `json:"created"`
}

type namespaceRecord struct {
	durable.Versioned
	openfaas.FunctionNamespace
}

func (f *Fleet) namespacePath(namespace string) string {
	return filepath.Join(f.Dir, namespace, "namespace.json")
}

func (f *Fleet) functionPath(name openfaas.Name) string {
	return filepath.Join(f.Dir, name.Namespace, "functions", name.Function+".json")
}

func (f *Fleet) secretPath(namespace, name string) string {
	return filepath.Join(f.Dir, namespace, "secrets", name)
}

// load passes over a file that cannot be read, and leaves it: the other functions should run.
func (f *Fleet) load() error {
	namespaces, err := durable.List(f.Dir)
	if err != nil {
		return err
	}
	f.namespaces[faas.DefaultNamespace] = openfaas.FunctionNamespace{Name: faas.DefaultNamespace}
	for _, namespace := range namespaces {
		var kept namespaceRecord
		if err := durable.ReadJSON(f.namespacePath(namespace), &kept); err != nil && namespace != faas.DefaultNamespace {
			f.Log.Error("a namespace has lost its labels", "error", err)
		}
		kept.Name = namespace
		f.namespaces[namespace] = kept.FunctionNamespace
		files, err := durable.List(filepath.Join(f.Dir, namespace, "functions"))
		if err != nil {
			return err
		}
		for _, file := range files {
			name := openfaas.Name{Function: strings.TrimSuffix(file, ".json"), Namespace: namespace}
			if err := f.loadFunction(name); err != nil {
				f.partial = true
				f.Log.Error("a function is not started; deploy it again", "function", name, "error", err)
			}
		}
	}
	return nil
}

func (f *Fleet) loadFunction(name openfaas.Name) error {
	var r record
	if err := durable.ReadJSON(f.functionPath(name), &r); err != nil {
		return err
	}
	p, err := newPlan(r.Deployment, r.Image)
	if err == nil {
		f.add(name, r, p)
	}
	return err
}
