package node

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/containers"
	"github.com/containerd/containerd/contrib/seccomp"
	"github.com/containerd/containerd/oci"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/internal/shimconfig"
	"github.com/reprise-faas/reprise/provider/internal/cgroup"
	"github.com/reprise-faas/reprise/provider/internal/namespace"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const (
	maxProcesses = 4096 // and threads
	maxFiles     = 65536
	cpuPeriod    = 100_000 // in microseconds
)

func (r *replica) path(name ...string) string { return filepath.Join(r.dir, filepath.Join(name...)) }

// writeFiles writes those that the container mounts, and the shim's settings.
func (r *replica) writeFiles(spec sandbox.Spec) error {
	settings := r.node.Shim
	settings.Replica = &shimconfig.Replica{
		Namespace: spec.Namespace, Function: spec.Function, Version: spec.Version, Image: spec.ImageName + "@" + spec.Image.Digest,
		Rank: spec.Rank, Timeout: spec.Timeout.String(), DispatcherPort: spec.DispatcherPort,
	}
	text, err := json.Marshal(settings)
	if err := errors.Join(err, os.MkdirAll(r.path("secrets"), 0o755), os.Chmod(r.path("secrets"), 0o755)); err != nil {
		return err
	}
	hosts, resolver := r.node.network.NameFiles(spec.Function)
	err = errors.Join(os.WriteFile(r.path("shim.json"), text, 0o600), publish(r.path("hosts"), hosts), publish(r.path("resolv.conf"), resolver))
	for name, value := range spec.Secrets {
		err = errors.Join(err, r.SetSecret(name, value))
	}
	return err
}

// publish writes a file that every user of the container can read, whatever the umask.
func publish(path string, content []byte) error {
	return errors.Join(os.WriteFile(path, content, 0o444), os.Chmod(path, 0o444))
}

// environment puts the platform's defaults below the image's variables, and those below the function's.
func (n *Node) environment(ctx context.Context, spec sandbox.Spec) ([]string, error) {
	own := slices.Concat(spec.Image.Env, spec.Env)
	objectStore, err := n.ObjectStore(ctx, spec.Namespace)
	if err != nil {
		return nil, err
	} else if bringsOwnStore(own, objectStore) {
		objectStore = nil
	}
	all := slices.Concat([]string{
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOSTNAME=" + spec.Function, "OPENFAAS_NAME=" + spec.Function,
		"REPRISE_GATEWAY_URL=" + n.network.GatewayURL(), "AWS_EC2_METADATA_DISABLED=true",
	}, objectStore, own)
	met := map[string]bool{}
	slices.Reverse(all)
	all = slices.DeleteFunc(all, func(variable string) (again bool) {
		name, _, _ := strings.Cut(variable, "=")
		again, met[name] = met[name], true
		return again
	})
	slices.Reverse(all)
	return all, nil
}

// bringsOwnStore reports whether the platform's variables would lead a function astray.
func bringsOwnStore(own, platform []string) bool {
	has := func(name string) bool { return faas.Lookup(own, name) != "" }
	credentials := []string{"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"}
	return has("AWS_ENDPOINT_URL") || has("AWS_ENDPOINT_URL_S3") ||
		faas.Lookup(platform, "AWS_ACCESS_KEY_ID") != "" && slices.ContainsFunc(credentials, has)
}

// specOptions passes on no annotation of the tenant's, as the shim and runc heed many.
func (r *replica) specOptions(spec sandbox.Spec, image containerd.Image, environ []string) []oci.SpecOpts {
	options := []oci.SpecOpts{
		withPrivateMounts(oci.WithImageConfig(image)),
		oci.WithHostname(spec.Function), oci.WithCgroup(r.cgroupPath()), oci.WithPidsLimit(maxProcesses),
		oci.WithAnnotations(map[string]string{
			faas.GranularityAnnotation: string(spec.Granularity), faas.SnapshotAnnotation: strconv.FormatBool(spec.Snapshots),
		}),
		oci.WithDroppedCapabilities([]string{"CAP_NET_RAW", "CAP_MKNOD"}), seccomp.WithDefaultProfile(),
		oci.WithMounts([]specs.Mount{r.mount("hosts", "/etc/hosts"), r.mount("resolv.conf", "/etc/resolv.conf")}),
		func(_ context.Context, _ oci.Client, _ *containers.Container, s *oci.Spec) error {
			var own unix.Rlimit
			err := unix.Getrlimit(unix.RLIMIT_NOFILE, &own)
			files := min(own.Max, maxFiles)
			s.Process.Env, s.Process.Rlimits = environ, []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: files, Soft: files}}
			return err
		},
	}
	if len(spec.Secrets) > 0 {
		options = append(options, oci.WithMounts([]specs.Mount{r.mount("secrets", faas.SecretsDir)}))
	}
	if spec.ReadOnlyRoot {
		options = append(options, oci.WithRootFSReadonly(), oci.WithMounts([]specs.Mount{
			{Type: "tmpfs", Source: "tmpfs", Destination: "/tmp", Options: []string{"nosuid", "nodev", "mode=1777"}},
		}))
	}
	if spec.Memory > 0 {
		if options = append(options, oci.WithMemoryLimit(uint64(spec.Memory))); cgroup.CanLimitSwap() {
			options = append(options, oci.WithMemorySwap(spec.Memory))
		}
	}
	if spec.CPUs > 0 {
		options = append(options, oci.WithCPUCFS(int64(spec.CPUs*cpuPeriod), cpuPeriod))
	}
	return options
}

func (r *replica) mount(name, destination string) specs.Mount {
	return specs.Mount{Type: "bind", Source: r.path(name), Destination: destination, Options: []string{"bind", "ro", "nosuid", "nodev"}}
}

// withPrivateMounts is for an option that mounts the image, to look its user up.
func withPrivateMounts(option oci.SpecOpts) oci.SpecOpts {
	return func(ctx context.Context, client oci.Client, c *containers.Container, s *oci.Spec) error {
		return namespace.WithPrivateMounts(func() error { return option(ctx, client, c, s) })
	}
}
