package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/imagebuild"
)

// A function is one of those in functions/, or of bench/workloads/, with the call to make.
type function struct {
	name, source, query string
	targets             map[*mode]targets
	// furnish, if set, provides what the calls need.
	furnish func(context.Context, *platform) error
	// fetches says that each call gets the URL of a new file.
	fetches bool
	cores   int // its limit; 1 unless it is set
	only    []*mode
}

func functions() []function {
	compute := map[*mode]targets{dispatcher: computeTargets}
	matrix := map[*mode]targets{dispatcher: computeTargets, sandbox: sandboxTargets}
	return []function{
		{name: "matrix-python", source: "functions/matrix/python", targets: matrix},
		{name: "matrix-node", source: "functions/matrix/node", targets: matrix},
		{name: "matrix-go", source: "functions/matrix/go", targets: matrix},
		{name: "thumbnailer", source: "functions/thumbnailer", query: "key=photo.jpg", furnish: putPhoto, targets: compute},
		{name: "dynamic-html", source: "functions/dynamic-html", targets: compute},
		{name: "pagerank", source: "functions/pagerank", targets: compute},
		{name: "compression", source: "functions/compression", query: "prefix=texts/", furnish: putTexts},
		{
			name: "uploader-bucket", source: "functions/uploader/python", query: "key=upload.bin", furnish: putUpload,
			targets: map[*mode]targets{dispatcher: versionedTargets, sandbox: sandboxTargets},
		},
		{name: "uploader-url", source: "functions/uploader/python", fetches: true, targets: map[*mode]targets{dispatcher: keptBytesTargets}},
		{name: "chain", source: "functions/chain/python", furnish: deployChain},
		{name: "numpy", source: "bench/workloads/numpy", targets: map[*mode]targets{warm: warmTargets}, only: []*mode{cold, warm}},
		{name: "two-cores", source: "bench/workloads/parallel", cores: 2, only: []*mode{dispatcher}},
	}
}

// A mode is a granularity, and the way to run a function that it is compared with.
type mode struct {
	name, granularity string
	// start makes an image start its handler in this mode. The tracer, if any, has to see what is recorded.
	start func(image *imagebuild.Image, tracer []string)
}

const watchdog = "/usr/bin/fwatchdog"

var (
	dispatcher = &mode{"dispatcher", "dispatcher", func(i *imagebuild.Image, tracer []string) {
		i.Entrypoint = slices.Concat(tracer, i.Entrypoint)
	}}
	sandbox = &mode{"sandbox", "sandbox", func(i *imagebuild.Image, tracer []string) {
		i.Env = append(i.Env, "mode=http", "upstream_url=http://127.0.0.1:5000", "fprocess="+strings.Join(i.Entrypoint, " "))
		i.Entrypoint = slices.Concat(tracer, []string{watchdog})
	}}
	cold = &mode{"cold", "function", forkEachCall}
	// In warm, the recorded arm is a bare server, with snapshots if its template has them.
	warm = &mode{"warm", "function", forkEachCall}
)

func forkEachCall(i *imagebuild.Image, tracer []string) {
	i.Env = append(i.Env, "mode=streaming", "fprocess="+strings.Join(slices.Concat(tracer, i.Entrypoint), " "))
	i.Entrypoint = []string{watchdog}
}

func (b *bench) functionWorkloads() (workloads []workload) {
	for _, m := range []*mode{dispatcher, sandbox, cold, warm} {
		for _, f := range functions() {
			if f.only != nil && !slices.Contains(f.only, m) {
				continue
			}
			c := contest{bench: b, function: f, mode: m, targets: f.targets[m], duration: 8 * time.Second}
			if c.targets != (targets{}) {
				c.duration = 30 * time.Second
			} else if m == cold {
				c.targets = coldTargets
			}
			workloads = append(workloads, workload{name: fmt.Sprintf("function/%s/%s", m.name, f.name), run: c.run})
		}
	}
	return workloads
}

// deployChain starts the later links, which are recorded in no arm.
func deployChain(ctx context.Context, p *platform) error {
	return errors.Join(
		p.deployBuilt(ctx, "chain-node", function{source: "functions/chain/node"}, "off", nil),
		p.deployBuilt(ctx, "chain-go", function{source: "functions/chain/go"}, "off", nil))
}

func (p *platform) deployBuilt(ctx context.Context, name string, f function, granularity string, adapt func(*imagebuild.Image)) error {
	b := p.store.bench
	built, err := imagebuild.Function{Source: f.source, Name: name, Home: b.home(), Adapt: adapt}.Build(ctx)
	if err != nil {
		return err
	}
	return p.deploy(name, 1, map[string]string{"granularity": granularity},
		map[string]any{"image": built.Path, "limits": map[string]string{"cpu": fmt.Sprint(max(f.cores, 1))}})
}
