package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	defaultConcurrency = 8
	defaultQueue       = 1024
	defaultTimeout     = time.Minute
	defaultQuantum     = 5 * time.Millisecond

	maxReplicas = 100
	maxCalls    = 10_000 // in flight on a replica, or waiting
	maxTimeout  = 24 * time.Hour
	maxVariable = 128<<10 - 1 // as the kernel has it
	minMemory   = 1e6
	startMemory = 8 << 20 // which runc needs, and so is given
	minCPUs     = 0.01

	// dispatcherPort is one that no image is likely to want.
	dispatcherPort = 18079
	// slack lets a watchdog or the dispatcher be the one to say that a call has timed out.
	slack = 2 * time.Second
)

// A plan is a deployment, checked and worked out: one version of a function. It never changes.
type plan struct {
	spec    sandbox.Spec // without what differs between replicas
	layout  faas.Layout
	secrets []string
	remark  string // for the log of each replica
	ports   []int  // that must listen; calls go to the first

	concurrency, queue int
	adapts             bool          // the concurrency is only a default
	patience           time.Duration // for a replica's answer
	quantum            time.Duration
	scaling            scaling
}

// options reads annotations, or labels of the same names. It keeps the errors.
type options struct {
	openfaas.Settings
	errs []error
}

func (o *options) text(name string) string { return cmp.Or(o.Annotations[name], o.Labels[name]) }

func (o *options) fail(name string, err error) {
	if err != nil {
		o.errs = append(o.errs, fmt.Errorf("%s: %w", name, err))
	}
}

func (o *options) number(name string, least, most, otherwise int) int {
	text := o.text(name)
	n, err := strconv.Atoi(text)
	if text != "" && (err != nil || n < least || n > most) {
		o.fail(name, fmt.Errorf("%.40q is not a whole number within the limit of %d to %d", text, least, most))
	}
	if err != nil {
		return otherwise
	}
	return n
}

func (o *options) duration(name string, otherwise time.Duration) time.Duration {
	if o.text(name) == "" {
		return otherwise
	}
	d, err := faas.ParseTimeout(o.text(name))
	if o.fail(name, err); d > maxTimeout {
		o.fail(name, fmt.Errorf("the limit is %v", maxTimeout))
	}
	return d
}

func newPlan(d openfaas.FunctionDeployment, image sandbox.Image) (*plan, error) {
	o := &options{Settings: d.Settings}
	if strings.TrimSpace(d.Image) == "" {
		o.fail("image", errors.New("name one in a registry, or an archive as oci-archive:PATH"))
	}
	text, _ := json.Marshal([]any{d, image.Digest})
	p := &plan{secrets: d.Secrets, spec: sandbox.Spec{
		Namespace: d.Namespace, Function: d.Service, Image: image, ImageName: d.Image, Env: o.environment(),
		ReadOnlyRoot: d.ReadOnlyRootFilesystem, Version: fmt.Sprintf("%x", sha256.Sum256(text)),
	}}
	p.spec.Memory, p.spec.CPUs = o.resources("limits", d.Limits)
	o.resources("requests", d.Requests) // which one machine has no use for
	if o.checkLimits(p.spec); p.spec.Memory != 0 {
		p.spec.Memory = max(p.spec.Memory, startMemory)
	}

	environ := slices.Concat(image.Env, p.spec.Env)
	p.layout = faas.Describe(image.Args, environ)
	var err error
	if p.spec.Granularity, err = faas.ParseGranularity(o.text(faas.GranularityAnnotation)); err == nil && image.Digest != "" {
		err = p.checkImage()
	}
	o.errs = append(o.errs, err)
	p.setSnapshots(o, environ)
	p.setPorts()
	p.setTimeout(o, environ)
	p.setConcurrency(o, environ)
	p.quantum, p.scaling = o.duration("com.reprise.quantum", defaultQuantum), o.scaling()
	if err := errors.Join(o.errs...); err != nil {
		return nil, openfaas.Invalidf("%v", err)
	}
	return p, nil
}

func (o *options) environment() (environ []string) {
	variables := map[string]string{}
	if maps.Copy(variables, o.EnvVars); o.EnvProcess != "" {
		variables["fprocess"] = o.EnvProcess
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		variable := name + "=" + variables[name]
		if name == "" || strings.Contains(name, "=") || strings.Contains(variable, "\x00") || len(variable) > maxVariable {
			o.fail("envVars", fmt.Errorf("%.40q is empty or has an = or a NUL, or is with its value over the limit of 128 KiB", name))
		}
		environ = append(environ, variable)
	}
	return environ
}

func (o *options) resources(name string, r *openfaas.Resources) (memory int64, cpus float64) {
	if r == nil {
		return 0, 0
	}
	memory, err := openfaas.ParseMemory(r.Memory)
	o.fail(name, err)
	cpus, err = openfaas.ParseCPUs(r.CPU)
	o.fail(name, err)
	return memory, cpus
}

func (o *options) checkLimits(spec sandbox.Spec) {
	if spec.Memory != 0 && spec.Memory < minMemory {
		o.fail("limits", errors.New("the lowest limit on memory is 1M; give a unit, as in 128Mi"))
	}
	if spec.CPUs != 0 && spec.CPUs < minCPUs {
		o.fail("limits", errors.New("the lowest limit on CPU is 10m"))
	}
}

func (p *plan) checkImage() error {
	if len(p.spec.Image.Args) == 0 && (p.spec.Granularity != faas.Function || p.layout.Kind == faas.BareServer) {
		return errors.New("the image has no entry point or command; with fprocess, granularity function needs none")
	}
	return p.layout.Allows(p.spec.Granularity)
}

func (p *plan) setSnapshots(o *options, environ []string) {
	asked := o.text(faas.SnapshotAnnotation)
	wanted, err := faas.WantsSnapshots(asked, environ)
	obstacle := p.layout.AllowsSnapshots(p.spec.Granularity)
	if o.errs, p.spec.Snapshots = append(o.errs, err), wanted && obstacle == nil; wanted && obstacle != nil && asked != "" {
		p.remark = "reprise: the replica starts cold: " + obstacle.Error()
	}
}

func (p *plan) setPorts() {
	switch p.ports = []int{p.layout.Port}; {
	case p.spec.Granularity == faas.Function:
		p.ports[0], p.spec.DispatcherPort = dispatcherPort, dispatcherPort
	case p.layout.HandlerPort != 0: // the watchdog listens before its child does
		p.ports = append(p.ports, p.layout.HandlerPort)
	}
}

func (p *plan) setTimeout(o *options, environ []string) {
	asked := o.duration(faas.TimeoutAnnotation, 0)
	p.spec.Timeout = cmp.Or(asked, p.layout.Timeout, defaultTimeout)
	watched := p.layout.Kind != faas.BareServer
	if watched && asked != 0 {
		p.spec.Env = append(p.spec.Env, "exec_timeout="+asked.String())
		for _, name := range []string{"read_timeout", "write_timeout"} {
			if own, _ := faas.ParseTimeout(faas.Lookup(environ, name)); own <= asked {
				p.spec.Env = append(p.spec.Env, name+"="+(asked+slack).String())
			}
		}
	}
	if p.patience = p.spec.Timeout; watched && cmp.Or(asked, p.layout.Timeout) != 0 || p.spec.Granularity == faas.Function {
		p.patience += slack
	}
}

func (p *plan) setConcurrency(o *options, environ []string) {
	p.queue = o.number("com.reprise.queue", 0, maxCalls, defaultQueue)
	own, _ := strconv.Atoi(faas.Lookup(environ, "max_inflight"))
	own = min(max(own, 0), maxCalls)
	if p.spec.Granularity == faas.Function && p.layout.Kind != faas.ForkingWatchdog {
		own = 1 // the dispatcher runs one server at a time
	}
	p.adapts = own == 0 && o.text("com.reprise.concurrency") == ""
	p.concurrency = min(o.number("com.reprise.concurrency", 1, maxCalls, cmp.Or(own, defaultConcurrency)), cmp.Or(own, maxCalls))
}
