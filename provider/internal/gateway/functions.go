package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/provider/internal/fleet"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// rolloutWait is for how long a deployment's answer waits, so that the next call meets the new code.
const rolloutWait = 15 * time.Second

// status leaves out the variables for one who may only list: they often hold credentials.
func (r request) status(f *fleet.Function, usage bool) openfaas.FunctionStatus {
	s := f.Status(usage)
	labels := map[string]string{"faas_function": s.Name} // which every provider adds, and the certifier expects
	maps.Copy(labels, s.Labels)
	s.Labels = labels
	if !r.may(s.Namespace, access.Deploy, access.Reveal) {
		s.EnvVars, s.EnvProcess = nil, ""
	}
	return s
}

func (g *Gateway) listFunctions(r request) error {
	namespace := r.namespace("")
	if err := r.need(namespace, access.List, access.Deploy); err != nil {
		return err
	} else if _, err := g.fleet.Namespace(namespace); err != nil {
		return openfaas.Invalidf("%v", err)
	}
	list := []openfaas.FunctionStatus{}
	for _, f := range g.fleet.Functions(namespace) {
		list = append(list, r.status(f, false))
	}
	return r.reply(list)
}

func (g *Gateway) describeFunction(r request) error {
	name := r.name(r.PathValue("name"), "")
	if err := r.need(name.Namespace, access.List, access.Deploy); err != nil {
		return err
	}
	f, err := g.fleet.Function(name)
	if err != nil {
		return err
	}
	return r.reply(r.status(f, true))
}

func (g *Gateway) deploy(r request) error {
	var d openfaas.FunctionDeployment
	if err := r.decode(&d); err != nil {
		return err
	}
	d.Namespace = r.namespace(d.Namespace)
	if err := r.need(d.Namespace, access.Deploy); err != nil {
		return err
	} else if _, onDisk := imagebuild.ArchivePath(d.Image); onDisk && !r.may("", access.Deploy) {
		return openfaas.Errorf(http.StatusForbidden, "a file of the platform's machine can be deployed only with the role deploy in all namespaces: push the image to a registry")
	}
	f, err := g.fleet.Deploy(r.Context(), d, r.isUpdate())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(r.Context(), rolloutWait, errors.New("its replicas are still starting"))
	defer cancel()
	err = f.AwaitRollout(ctx)
	if r.w.WriteHeader(http.StatusAccepted); err != nil {
		_, _ = fmt.Fprintf(r.w, "%s is accepted, but does not serve yet: %v. See `faas-cli logs %s`\n", f.Name, err, d.Service)
	}
	return nil
}

func (g *Gateway) deleteFunction(r request) error {
	var d openfaas.DeleteFunctionRequest
	if err := r.decode(&d); err != nil {
		return err
	} else if d.FunctionName == "" {
		return openfaas.Invalidf("the body must have a functionName")
	}
	name := r.name(d.FunctionName, d.Namespace)
	if err := r.need(name.Namespace, access.Deploy); err != nil {
		return err
	}
	defer g.metrics.forget(name)
	return r.done(http.StatusAccepted, g.fleet.Delete(name))
}

func (g *Gateway) scale(r request) error {
	s := openfaas.ScaleServiceRequest{Replicas: -1}
	if err := r.decode(&s); err != nil {
		return err
	}
	name := r.name(cmp.Or(r.PathValue("name"), s.ServiceName), s.Namespace)
	if err := r.need(name.Namespace, access.Deploy); err != nil {
		return err
	}
	return r.done(http.StatusAccepted, g.fleet.Scale(name, s.Replicas))
}
