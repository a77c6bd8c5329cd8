// Package node runs replicas on this machine, as containers of containerd under Reprise's shim.
package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/containerd/containerd"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/log"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/reprise-faas/reprise/internal/shimconfig"
	"github.com/reprise-faas/reprise/provider/internal/cgroup"
	"github.com/reprise-faas/reprise/provider/internal/keeper"
	"github.com/reprise-faas/reprise/provider/internal/network"
)

const (
	startPatience = time.Minute
	// containerdNamespace has the containers and images of every platform that shares a containerd.
	containerdNamespace = "reprise"
	ownerLabel          = "com.reprise.node"
)

// Config describes a Node.
type Config struct {
	Dir string // its own folder
	// Containerd is the socket of an existing one. Without it, a private one is started.
	Containerd  string
	Snapshotter string // by default overlayfs, if that works here
	Shim        shimconfig.Config
	Network     network.Config
	// ObjectStore returns the variables that give a namespace's functions an S3 server.
	ObjectStore func(ctx context.Context, namespace string) ([]string, error)
	Log         *slog.Logger
}

// A Node is a sandbox.Runtime.
type Node struct {
	Config
	name    string // among the machine's, and of its cgroup
	proc    string // where containerd's process ids count
	keeper  *keeper.Keeper
	client  *containerd.Client
	network *network.Network
	alive   context.Context // ends with the private containerd
	// shimByPath says that an existing containerd has no shim installed, and is given this program.
	shimByPath atomic.Bool
}

// Open returns once containerd answers, and what an earlier run has left is gone.
func Open(ctx context.Context, c Config) (_ *Node, err error) {
	n := &Node{Config: c, name: fmt.Sprintf("reprise-%.6x", sha256.Sum256([]byte(c.Dir))), proc: "/proc", alive: context.Background()}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()
	log.L.Logger.SetOutput(io.Discard) // containerd's client also returns what it logs
	if err := errors.Join(os.RemoveAll(n.runDir()), os.MkdirAll(n.runDir(), 0o700)); err != nil {
		return nil, err
	}
	c.Network.Dir, c.Network.Log = filepath.Join(n.runDir(), "network"), c.Log
	if n.network, err = network.Open(c.Network); err != nil {
		return nil, err
	}
	if err := n.connect(ctx); err != nil {
		return nil, err
	}
	if n.Snapshotter == "" {
		n.Snapshotter = n.chooseSnapshotter(ctx)
	}
	return n, n.removeLeftovers(ctx)
}

func (n *Node) runDir() string     { return filepath.Join(n.Dir, "run") }
func (n *Node) cgroupPath() string { return "/" + n.name }

// Failed is closed if the private containerd is gone for good.
func (n *Node) Failed() <-chan struct{} { return n.alive.Done() }

// Failure says why, after that.
func (n *Node) Failure() error {
	text, _ := os.ReadFile(n.keeper.Log)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return fmt.Errorf("containerd has ended; these are the last lines of %s:\n%s", n.keeper.Log, strings.Join(lines[max(len(lines)-5, 0):], "\n"))
}

func (n *Node) connect(ctx context.Context) (err error) {
	socket := strings.TrimPrefix(n.Containerd, "unix://")
	if socket == "" {
		if n.keeper, err = keeper.Start(filepath.Join(n.Dir, "containerd"), n.cgroupPath()); err != nil {
			return err
		}
		socket, n.proc, n.alive = n.keeper.Socket, n.keeper.Proc, n.keeper.Alive
		if err := os.Symlink(socket, filepath.Join(n.runDir(), "containerd.sock")); err != nil { // for ctr
			return err
		}
	}
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("unix", socket)
		if err == nil {
			_ = conn.Close()
			break
		} else if n.keeper == nil || time.Since(began) > startPatience {
			return fmt.Errorf("containerd does not answer: %w", err)
		}
		select {
		case <-n.Failed():
			return n.Failure()
		case <-ctx.Done():
			return ctx.Err()
		default:
		}
	}
	reconnect := backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second}
	n.client, err = containerd.New(socket, containerd.WithDefaultNamespace(containerdNamespace), containerd.WithDialOpts([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), // it is a socket that only root can open
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: startPatience}),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)), // through a restart
	}))
	return err
}

// chooseSnapshotter falls back to whole copies on a file system that cannot hold overlays.
func (n *Node) chooseSnapshotter(ctx context.Context) string {
	found, err := n.client.IntrospectionService().Plugins(ctx, []string{"type==io.containerd.snapshotter.v1,id==overlayfs"})
	if err == nil && (len(found.Plugins) == 0 || found.Plugins[0].InitErr != nil) || n.keeper != nil && !holdsOverlays(n.Dir) {
		n.Log.Warn("overlayfs does not work here, so each replica gets a copy of its image")
		return "native"
	}
	return "overlayfs"
}

func (n *Node) removeLeftovers(ctx context.Context) error {
	containers, err := n.client.Containers(ctx, fmt.Sprintf("labels.%q==%s", ownerLabel, n.name))
	for _, c := range containers {
		if task, missing := c.Task(ctx, nil); missing == nil {
			_, failure := task.Delete(ctx, containerd.WithProcessKill)
			err = errors.Join(err, ignoreMissing(failure))
		}
		n.network.Forget(c.ID())
		err = errors.Join(err, ignoreMissing(c.Delete(ctx, containerd.WithSnapshotCleanup)))
	}
	if err = errors.Join(err, cgroup.Remove(n.cgroupPath())); err != nil {
		return fmt.Errorf("cannot remove the containers of an earlier run: %w", err)
	}
	return nil
}

func ignoreMissing(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}

// Close removes all that the node has set up, once its replicas have stopped. Images stay.
func (n *Node) Close() error {
	if n.client != nil {
		_ = n.client.Close()
	}
	if n.keeper != nil {
		n.keeper.Stop()
	}
	if n.network != nil {
		n.network.Close()
	}
	return errors.Join(cgroup.Remove(n.cgroupPath()), os.RemoveAll(n.runDir()))
}

// holdsOverlays knows the file systems that cannot be an overlay's upper layer.
func holdsOverlays(dir string) bool {
	var info unix.Statfs_t
	return unix.Statfs(dir, &info) != nil ||
		!slices.Contains([]int64{unix.OVERLAYFS_SUPER_MAGIC, unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC}, int64(info.Type))
}
