//go:build planned

// Package planned keeps the platform's modules in go.mod until its packages import them.
package planned

import (
	_ "github.com/containerd/containerd"
	_ "github.com/containerd/containerd/contrib/seccomp"
	_ "github.com/containerd/containerd/pkg/runtimeoptions/v1"
	_ "github.com/containerd/containerd/runtime/v2/runc/manager"
	_ "github.com/containerd/containerd/runtime/v2/runc/task"
	_ "github.com/containerd/go-cni"
	_ "github.com/google/go-containerregistry/pkg/v1/layout"
	_ "github.com/google/go-containerregistry/pkg/v1/remote"
	_ "github.com/google/go-containerregistry/pkg/v1/tarball"
	_ "github.com/google/nftables"
	_ "github.com/prometheus/client_golang/prometheus/promhttp"
	_ "github.com/versity/versitygw/embedgw"
	_ "github.com/vishvananda/netlink"
)
