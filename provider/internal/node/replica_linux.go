package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/cio"
	"github.com/containerd/containerd/errdefs"
	runtimeoptions "github.com/containerd/containerd/pkg/runtimeoptions/v1"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/cgroup"
	"github.com/reprise-faas/reprise/provider/internal/network"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

// stopPatience has room for a supervisor to store its recording.
const stopPatience = 45 * time.Second

// A replica is a sandbox.Replica.
type replica struct {
	*cgroup.Group
	node    *Node
	id, dir string
	task    containerd.Task
	link    *network.Attachment
	undo    []func(context.Context) error // in the order of the steps

	done chan struct{}
	exit sandbox.Exit
}

func (r *replica) cgroupPath() string { return r.node.cgroupPath() + "/" + r.id }

// Start implements sandbox.Runtime. It takes no notice of the context's end, which would leave steps half done.
func (n *Node) Start(_ context.Context, spec sandbox.Spec) (_ sandbox.Replica, err error) {
	ctx, cancel := n.within(startPatience)
	defer cancel()
	r := &replica{node: n, id: spec.Instance, dir: filepath.Join(n.runDir(), spec.Instance), done: make(chan struct{})}
	r.undo = append(r.undo, func(context.Context) error { return os.RemoveAll(r.dir) })
	defer func() {
		if err != nil {
			err = errors.Join(err, r.remove())
		}
	}()
	if err := r.writeFiles(spec); err != nil {
		return nil, err
	} else if err := r.create(ctx, spec); err != nil {
		return nil, err
	}
	r.Group = cgroup.Open(r.cgroupPath())
	r.undo = append(r.undo, func(context.Context) error { r.Close(); return nil })
	if r.link, err = n.network.Attach(r.id, fmt.Sprintf("%s/%d/ns/net", n.proc, r.task.Pid()), spec.Gateway); err != nil {
		return nil, err
	}
	r.undo = append(r.undo, func(context.Context) error { return r.link.Close() })
	if err := r.task.Start(ctx); err != nil {
		return nil, err
	}
	watching, unwatch := n.within(0)
	r.undo = append(r.undo, func(context.Context) error { unwatch(); return nil })
	go r.watch(watching)
	return r, nil
}

// within returns a context that ends with the private containerd, or after a time unless that is 0.
func (n *Node) within(patience time.Duration) (context.Context, context.CancelFunc) {
	if patience == 0 {
		return context.WithCancel(n.alive)
	}
	return context.WithTimeout(n.alive, patience)
}

func (r *replica) create(ctx context.Context, spec sandbox.Spec) error {
	n := r.node
	image, err := n.client.GetImage(ctx, n.imageName(spec.Image.Digest))
	if err != nil {
		return fmt.Errorf("containerd no longer has the image: %w; deploy it again", err)
	}
	environ, err := n.environment(ctx, spec)
	if err != nil {
		return err
	}
	runtime, byPath := faas.Runtime, n.shimByPath.Load()
	if byPath {
		if runtime, err = os.Executable(); err != nil {
			return err
		}
	}
	container, err := n.client.NewContainer(ctx, r.id,
		containerd.WithSnapshotter(n.Snapshotter), containerd.WithNewSnapshot(r.id, image), containerd.WithImage(image),
		containerd.WithContainerLabels(map[string]string{ownerLabel: n.name}),
		containerd.WithRuntime(runtime, &runtimeoptions.Options{ConfigPath: r.path("shim.json")}),
		containerd.WithNewSpec(r.specOptions(spec, image, environ)...))
	if err != nil {
		return err
	}
	remove := func(ctx context.Context) error { return container.Delete(ctx, containerd.WithSnapshotCleanup) }
	r.task, err = container.NewTask(ctx, cio.NewCreator(cio.WithStreams(nil, spec.Stdout, spec.Stderr), cio.WithFIFODir(r.dir)))
	if err != nil && !byPath && strings.Contains(err.Error(), "binary not installed") && remove(ctx) == nil {
		n.shimByPath.Store(true)
		return r.create(ctx, spec)
	}
	if r.undo = append(r.undo, remove); err == nil {
		r.undo = append(r.undo, r.deleteTask)
	}
	return err
}

func (r *replica) deleteTask(ctx context.Context) error {
	_, err := r.task.Delete(ctx, containerd.WithProcessKill)
	for isShimGone(err) && ctx.Err() == nil { // containerd is about to remove the task itself
		time.Sleep(100 * time.Millisecond)
		_, err = r.task.Delete(ctx, containerd.WithProcessKill)
	}
	if streams := r.task.IO(); err != nil { // otherwise Delete has done so
		streams.Cancel()
		_ = streams.Close()
		streams.Wait()
	}
	return errors.Join(ignoreMissing(err), cgroup.Remove(r.cgroupPath()))
}

// isShimGone goes by the text, which is all that containerd passes on.
func isShimGone(err error) bool { return err != nil && strings.Contains(err.Error(), "ttrpc: closed") }

// watch waits for the first process, also through a restart of containerd.
func (r *replica) watch(ctx context.Context) {
	defer close(r.done)
	for r.exit.Status = 128 + int(unix.SIGKILL); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		exits, _ := r.task.Wait(ctx) // its errors come through the channel
		status := <-exits
		if err := status.Error(); err == nil {
			r.exit = sandbox.Exit{Status: int(status.ExitCode()), OutOfMemory: r.HasStarved()}
			return
		} else if errdefs.IsNotFound(errdefs.FromGRPC(err)) || isShimGone(err) {
			return
		}
	}
}

func (r *replica) Done() <-chan struct{} { return r.done }
func (r *replica) Exit() sandbox.Exit    { return r.exit }

func (r *replica) Dial(ctx context.Context, port int) (*net.TCPConn, error) {
	return r.link.Dial(ctx, port)
}

func (r *replica) SetSecret(name string, value []byte) error {
	if err := publish(r.path("new-secret"), value); err != nil {
		return err
	}
	return os.Rename(r.path("new-secret"), r.path("secrets", name))
}

func (r *replica) Stop(grace time.Duration) error {
	ctx, cancel := r.node.within(grace)
	defer cancel()
	select {
	case <-r.done:
	default:
		_ = r.task.Kill(ctx, unix.SIGTERM) // SIGKILL follows
	}
	select {
	case <-r.done:
	case <-ctx.Done():
	}
	return r.remove()
}

func (r *replica) remove() (err error) {
	ctx, cancel := r.node.within(stopPatience)
	defer cancel()
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo(ctx))
	}
	return err
}
