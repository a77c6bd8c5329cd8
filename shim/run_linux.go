package shim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/api/types"
	"github.com/containerd/containerd/pkg/shutdown"
	"github.com/containerd/containerd/plugin"
	"github.com/containerd/containerd/runtime/v2/runc/manager"
	"github.com/containerd/containerd/runtime/v2/runc/task"
	runtimeshim "github.com/containerd/containerd/runtime/v2/shim"
	"google.golang.org/protobuf/proto"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recorder/dispatch"
	"github.com/reprise-faas/reprise/snapshot"
)

// The first arguments with which this program runs in a container.
const (
	dispatcherWord = "dispatch"
	standInWord    = "stand-in"
)

func run() (ran bool, err error) {
	if ran, err := snapshot.RunHelper(); ran {
		return true, err
	}
	switch args := append(slices.Clip(os.Args[1:]), ""); {
	case args[0] == dispatcherWord:
		return true, dispatch.Run(os.Args[2:])
	case args[0] == standInWord:
		status, err := dispatch.StandIn(os.Args[2:])
		if err == nil {
			os.Exit(status)
		}
		return true, err
	case args[0] == "-info": // containerd 2 asks for what is optional, of which there is nothing
		info, err := proto.Marshal(&types.RuntimeInfo{Name: faas.Runtime})
		if err == nil {
			_, err = os.Stdout.Write(info)
		}
		return true, err
	// A shim starts itself again by its real path, and so loses the name of a link.
	case args[0] == "-namespace", strings.HasPrefix(filepath.Base(os.Args[0]), "containerd-shim-"):
		plugin.Register(&plugin.Registration{
			Type: plugin.TTRPCPlugin, ID: "task", Requires: []plugin.Type{plugin.EventPlugin, plugin.InternalPlugin}, InitFn: initService,
		})
		runtimeshim.RunManager(context.Background(), manager.NewShimManager(faas.Runtime))
		return true, nil
	}
	return false, nil
}

func initService(ic *plugin.InitContext) (any, error) {
	publisher, err := ic.GetByID(plugin.EventPlugin, "publisher")
	if err != nil {
		return nil, err
	}
	stopper, err := ic.GetByID(plugin.InternalPlugin, "shutdown")
	if err != nil {
		return nil, err
	}
	runc, err := task.NewTaskService(ic.Context, publisher.(runtimeshim.Publisher), stopper.(shutdown.Service))
	return &service{TaskService: runc}, err
}
