package shim

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recorder"
	"github.com/reprise-faas/reprise/snapshot"
)

// openKeeper lets the container's server start from a snapshot, if it wants to and can.
func (c *container) openKeeper(rootfs []*types.Mount) {
	wanted, err := faas.WantsSnapshots(c.Annotations[faas.SnapshotAnnotation], c.Process.Env)
	if asked := c.Annotations[faas.SnapshotAnnotation] != ""; wanted && c.layout.AllowsSnapshots(c.granularity) != nil {
		if wanted = false; asked {
			err = c.layout.AllowsSnapshots(c.granularity)
		}
	}
	if wanted && c.sandbox != nil && !c.Process.Terminal {
		c.keeper, err = snapshot.Open(snapshot.Options{
			Dir: c.sandboxDir(), Home: c.config.Home, Identity: c.identity(rootfs), Mounted: c.mounted(), PerCall: c.granularity == faas.Function,
		})
	}
	if err != nil {
		c.log.Warn("reprise: the container starts cold: ", err)
	}
	if c.keeper != nil || faas.Lookup(c.Process.Env, faas.SnapshotVariable) != "" {
		c.setenv(faas.SnapshotVariable, fmt.Sprint(c.keeper != nil))
	}
}

// identity is empty if the image cannot be told from others.
func (c *container) identity(rootfs []*types.Mount) string {
	image := imageLayers(rootfs)
	if c.config.Replica != nil {
		image = []string{c.replica.Version}
	}
	if len(image) == 0 || c.Linux == nil {
		return ""
	}
	mounts := slices.Clone(c.Mounts)
	for i := range mounts {
		mounts[i].Source = "" // which differs between replicas; the content counts instead
	}
	text, _ := json.Marshal([]any{
		c.replica.Namespace, c.replica.Function, c.granularity, image, c.Process, c.Hostname, c.Root.Readonly, mounts,
		c.Linux.Seccomp, c.Linux.Resources, c.Linux.Sysctl,
	})
	return string(text)
}

// imageLayers names those of an overlay. A folder's name is used again once its layer is deleted.
func imageLayers(rootfs []*types.Mount) (layers []string) {
	for _, m := range rootfs {
		for _, option := range m.Options {
			dirs, isLower := strings.CutPrefix(option, "lowerdir=")
			for dir := range strings.SplitSeq(dirs, ":") {
				if info, err := os.Stat(filepath.Dir(dir)); isLower && err == nil {
					layers = append(layers, fmt.Sprint(dir, " ", info.ModTime().UnixNano()))
				}
			}
		}
	}
	return layers
}

func (c *container) mounted() (sources []string) {
	for _, m := range c.Mounts {
		if m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind") {
			sources = append(sources, m.Source)
		}
	}
	return sources
}

// launcher returns what is put before a lasting server's command.
func (c *container) launcher() ([]string, error) {
	if c.keeper == nil {
		return []string{recorder.Launcher}, nil
	}
	self, err := c.mountSelf()
	return append(self, standInWord, recorder.Launcher), err
}
