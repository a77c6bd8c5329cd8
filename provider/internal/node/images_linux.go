package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/archive/compression"
	"github.com/containerd/containerd/content"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/containerd/images"
	"github.com/containerd/containerd/images/archive"
	"github.com/containerd/containerd/remotes"
	"github.com/containerd/containerd/remotes/docker"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

const fetchPatience = 30 * time.Minute

// imageName is containerd's name for one that this node has fetched. A tag may move, so it is the digest.
func (n *Node) imageName(digest string) string { return "localhost/" + n.name + "@" + digest }

// Fetch implements sandbox.Runtime.
func (n *Node) Fetch(ctx context.Context, ref string) (sandbox.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	ctx, release, err := n.client.WithLease(ctx)
	if err != nil {
		return sandbox.Image{}, err
	}
	defer func() { _ = release(context.WithoutCancel(ctx)) }() // or else it expires
	image, err := n.fetch(ctx, ref)
	if err != nil {
		return image, fmt.Errorf("%w: %.200s: %w", sandbox.ErrBadImage, ref, err)
	}
	return image, nil
}

func (n *Node) fetch(ctx context.Context, ref string) (_ sandbox.Image, err error) {
	var target oci.Descriptor
	var download []images.Handler
	path, isArchive := imagebuild.ArchivePath(ref)
	if !isArchive {
		path, isArchive = imagebuild.Find(n.Shim.Home, ref)
	}
	if isArchive {
		target, err = n.importArchive(ctx, path)
	} else {
		download = make([]images.Handler, 1)
		target, download[0], err = n.resolve(ctx, ref)
	}
	if err != nil {
		return sandbox.Image{}, err
	}
	// The labels keep the parts from containerd's collector for as long as the whole is.
	store, platform := n.client.ContentStore(), platforms.Default()
	parts := images.SetChildrenLabels(store, images.LimitManifests(images.FilterPlatforms(images.ChildrenHandler(store), platform), platform, 1))
	if err := images.Dispatch(ctx, images.Handlers(append(download, parts)...), nil, target); err != nil {
		return sandbox.Image{}, err
	}
	record := images.Image{Name: n.imageName(target.Digest.String()), Target: target}
	image := containerd.NewImage(n.client, record)
	spec, err := image.Spec(ctx)
	if err != nil {
		return sandbox.Image{}, err
	} else if spec.Architecture != "" && !platform.Match(oci.Platform{OS: cmp.Or(spec.OS, "linux"), Architecture: spec.Architecture}) {
		return sandbox.Image{}, fmt.Errorf("it is for %s/%s, and this machine is %s", spec.OS, spec.Architecture, platforms.DefaultString())
	} else if err := image.Unpack(ctx, n.Snapshotter); err != nil {
		return sandbox.Image{}, err
	}
	if _, err := n.client.ImageService().Create(ctx, record); err != nil && !errdefs.IsAlreadyExists(err) {
		return sandbox.Image{}, err
	}
	return sandbox.Image{Digest: target.Digest.String(), Args: slices.Concat(spec.Config.Entrypoint, spec.Config.Cmd), Env: spec.Config.Env}, nil
}

// importArchive takes an OCI layout in a tar file, or what `docker save` writes. Either may be compressed.
func (n *Node) importArchive(ctx context.Context, path string) (index oci.Descriptor, err error) {
	switch info, err := os.Stat(path); {
	case err != nil && !filepath.IsAbs(path):
		return index, errors.New("there is no such file where the platform runs: give its whole path")
	case err != nil:
		return index, errors.New("there is no such file on the platform's machine")
	case !info.Mode().IsRegular():
		return index, errors.New("it is not a file; pack an OCI layout's folder with `tar -C FOLDER -cf FILE .`")
	}
	f, err := os.Open(path)
	if err != nil {
		return index, err
	}
	defer f.Close()
	stream, err := compression.DecompressStream(f)
	if err == nil {
		defer stream.Close()
		index, err = archive.ImportIndex(ctx, sharedStore{n.client.ContentStore()}, stream)
	}
	if err != nil {
		return index, fmt.Errorf("it is not an image's archive: %w", err)
	}
	return index, nil
}

func (n *Node) resolve(ctx context.Context, ref string) (target oci.Descriptor, download images.Handler, err error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return target, nil, err
	}
	resolver := docker.NewResolver(docker.ResolverOptions{Hosts: docker.ConfigureDefaultRegistries(
		docker.WithPlainHTTP(docker.MatchLocalhost), docker.WithAuthorizer(docker.NewDockerAuthorizer(docker.WithAuthCreds(credentials))),
	)})
	resolved, target, err := resolver.Resolve(ctx, named.String())
	if err != nil {
		return target, nil, fmt.Errorf("`reprise build` has made none of this name here, and the registry does not give it: %w; "+
			"for a private one, run `docker login` as the platform's user", err)
	}
	fetcher, err := resolver.Fetcher(ctx, resolved)
	return target, remotes.FetchHandler(n.client.ContentStore(), fetcher), err
}

// credentials reads Docker's file, and runs the helpers that it names.
func credentials(host string) (user, secret string, err error) {
	registry, err := name.NewRegistry(strings.TrimPrefix(host, "registry-1."))
	if err != nil {
		return "", "", err
	}
	authenticator, err := authn.DefaultKeychain.Resolve(registry)
	if err != nil {
		return "", "", err
	}
	c, err := authenticator.Authorization()
	if err != nil {
		return "", "", err
	} else if c.IdentityToken != "" {
		return "", c.IdentityToken, nil
	}
	return c.Username, c.Password, nil
}

// Prune implements sandbox.Runtime. A running replica's layers are kept by its snapshot.
func (n *Node) Prune(ctx context.Context, keep []sandbox.Image) error {
	all, err := n.client.ImageService().List(ctx)
	for _, image := range all {
		digest, own := strings.CutPrefix(image.Name, n.imageName(""))
		if own && !slices.ContainsFunc(keep, func(kept sandbox.Image) bool { return kept.Digest == digest }) {
			err = errors.Join(err, ignoreMissing(n.client.ImageService().Delete(ctx, image.Name)))
		}
	}
	return err
}

// A sharedStore gives each write a name of its own. An import names them by the archive's paths, so two at
// once would take turns, and one that was cut short would be resumed with another's bytes.
type sharedStore struct{ content.Store }

func (s sharedStore) Writer(ctx context.Context, options ...content.WriterOpt) (content.Writer, error) {
	return s.Store.Writer(ctx, append(options, content.WithRef(rand.Text()))...)
}
