package fleet

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/durable"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const maxFunctions = 1000 // in a namespace

// Deploy creates a function, or with update replaces one. It returns once that is kept, and its replicas
// are on their way.
func (f *Fleet) Deploy(ctx context.Context, d openfaas.FunctionDeployment, update bool) (function *Function, err error) {
	name := openfaas.Name{Function: d.Service, Namespace: d.Namespace}
	// What can be refused without the image is, before a download.
	if err := cmp.Or(name.Check(), f.admit(name, d, update)); err != nil {
		return nil, err
	} else if _, err := newPlan(d, sandbox.Image{}); err != nil {
		return nil, err
	}
	defer f.prune()
	f.fetching.RLock()
	defer f.fetching.RUnlock()
	image, err := f.Runtime.Fetch(ctx, d.Image)
	if errors.Is(err, sandbox.ErrBadImage) {
		return nil, openfaas.Invalidf("%v", err)
	} else if err != nil {
		return nil, err
	}
	p, err := newPlan(d, image)
	if err != nil {
		return nil, err
	}
	err = f.change(func() error {
		if err := f.admit(name, d, update); err != nil {
			return err
		}
		r := record{durable.Versioned{Format: durable.Format}, d, image, p.scaling.least, time.Now().UTC()}
		if function, _ = f.Function(name); function != nil {
			old := function.kept()
			r.Created = old.Created
			if old.Replicas > function.currentPlan().scaling.least { // it was scaled by hand
				r.Replicas = max(r.Replicas, p.scaling.bound(old.Replicas))
			}
		}
		if err := durable.WriteJSON(f.functionPath(name), r); err != nil {
			return err
		}
		if function == nil {
			function = f.add(name, r, p)
		} else {
			function.update(r, p)
		}
		return nil
	})
	return function, err
}

func (f *Fleet) admit(name openfaas.Name, d openfaas.FunctionDeployment, update bool) error {
	_, missing := f.Function(name)
	switch {
	case update && missing != nil:
		return missing
	case !update && missing == nil:
		return openfaas.Invalidf("function %s exists: replace it with PUT, or remove it first", name)
	case !update && len(f.Functions(name.Namespace)) >= maxFunctions:
		return openfaas.Invalidf("namespace %s is at its limit of %d functions", name.Namespace, maxFunctions)
	}
	if _, err := f.Namespace(name.Namespace); err != nil {
		return openfaas.Invalidf("%v", err)
	}
	for _, secret := range d.Secrets {
		if err := f.checkSecretExists(name.Namespace, secret); err != nil {
			return openfaas.Invalidf("%v: make it with `faas-cli secret create`", err)
		}
	}
	return nil
}

// Delete removes a function. Its calls in flight may end, and its recordings stay.
func (f *Fleet) Delete(name openfaas.Name) error {
	defer f.prune()
	return f.change(func() error {
		function, err := f.Function(name)
		if err != nil {
			return err
		} else if err := durable.Remove(f.functionPath(name)); err != nil {
			return err
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.functions, name)
		function.end(notFound(name))
		return nil
	})
}

// Scale sets the number of replicas below which load does not take a function. At 0 a call wakes it.
func (f *Fleet) Scale(name openfaas.Name, replicas int) error {
	if replicas < 0 || replicas > maxReplicas {
		return openfaas.Errorf(http.StatusBadRequest, "the limit on replicas is 0 to %d", maxReplicas)
	}
	return f.change(func() error {
		function, err := f.Function(name)
		if err != nil {
			return err
		}
		r := function.kept()
		r.Replicas = function.currentPlan().scaling.bound(replicas)
		if err := durable.WriteJSON(f.functionPath(name), r); err != nil {
			return err
		}
		function.scale(r)
		return nil
	})
}

// prune drops the images of earlier versions, unless a deployment is under way, which will.
func (f *Fleet) prune() {
	if f.partial || !f.fetching.TryLock() {
		return
	}
	defer f.fetching.Unlock()
	var keep []sandbox.Image
	for _, function := range f.Functions("") {
		keep = append(keep, function.kept().Image)
	}
	if err := f.Runtime.Prune(f.patience, keep); err != nil {
		f.Log.Warn("cannot remove old images", "error", err)
	}
}
