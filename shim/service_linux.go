package shim

import (
	"context"
	"sync"

	taskapi "github.com/containerd/containerd/api/runtime/task/v2"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/containerd/errdefs"
	"github.com/containerd/ttrpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/reprise-faas/reprise/internal/faas"
)

// A service wraps runc's. One may serve all containers of a pod.
type service struct {
	taskapi.TaskService
	containers sync.Map // of *container, by id
}

func (s *service) RegisterTTRPC(server *ttrpc.Server) error {
	taskapi.RegisterTaskService(server, s)
	return nil
}

func (s *service) container(id string) (*container, bool) {
	c, ok := s.containers.Load(id)
	if !ok {
		return nil, false
	}
	return c.(*container), true
}

func (s *service) Create(ctx context.Context, r *taskapi.CreateTaskRequest) (*taskapi.CreateTaskResponse, error) {
	c, err := prepare(ctx, r)
	if err != nil {
		return nil, errdefs.ToGRPCf(errdefs.ErrInvalidArgument, "reprise: %v", err)
	}
	response, err := s.TaskService.Create(ctx, r)
	if err != nil {
		c.finish(0)
		return nil, err
	}
	if c.keeper != nil {
		c.keeper.Attach(int(response.Pid))
	}
	s.containers.Store(r.ID, c)
	go func() {
		exit, _ := s.Wait(context.Background(), &taskapi.WaitRequest{ID: r.ID}) // which fails only after a Delete
		c.finish(exit.GetExitStatus())
	}()
	return response, nil
}

func (s *service) Exec(ctx context.Context, r *taskapi.ExecProcessRequest) (_ *emptypb.Empty, err error) {
	if c, ok := s.container(r.ID); ok && c.granularity == faas.Sandbox && c.sandbox != nil && r.Spec != nil {
		if r.Spec.Value, err = launchExec(r.Spec.Value); err != nil {
			return nil, errdefs.ToGRPCf(errdefs.ErrInvalidArgument, "reprise: %v", err)
		}
	}
	return s.TaskService.Exec(ctx, r)
}

func (s *service) Kill(ctx context.Context, r *taskapi.KillRequest) (*emptypb.Empty, error) {
	if c, ok := s.container(r.ID); ok && r.ExecID == "" && s.status(ctx, r.ID) != task.Status_STOPPED {
		c.signalled.Store(true)
	}
	return s.TaskService.Kill(ctx, r)
}

// Delete returns once the recording is stored.
func (s *service) Delete(ctx context.Context, r *taskapi.DeleteRequest) (*taskapi.DeleteResponse, error) {
	c, ok := s.container(r.ID)
	if !ok || r.ExecID != "" {
		return s.TaskService.Delete(ctx, r)
	}
	switch s.status(ctx, r.ID) {
	case task.Status_STOPPED:
		<-c.finished // first, as the supervisor may still look at the cgroup
	case task.Status_CREATED:
		c.signalled.Store(true)
	}
	response, err := s.TaskService.Delete(ctx, r)
	if err == nil {
		c.finish(0)
		s.containers.Delete(r.ID)
	}
	return response, err
}

func (s *service) status(ctx context.Context, id string) task.Status {
	state, _ := s.State(ctx, &taskapi.StateRequest{ID: id})
	return state.GetStatus()
}
