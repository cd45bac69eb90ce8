package oracle

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// The server has no say in what is wanted. It is asked only about the conditions of an allowance,
// and about which allocation replaces which.

// lookUp returns nil for an allocation that the server does not know.
func (o *Oracle) lookUp(ctx context.Context, allocID string) (*api.Allocation, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	alloc, err := o.host.Allocation(ctx, allocID)
	if answer, ok := errors.AsType[api.UnexpectedResponseError](err); ok && answer.StatusCode() == http.StatusNotFound {
		return nil, nil
	}
	return alloc, err
}

func (o *Oracle) disconnected(ctx context.Context, nodeID string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	node, _, err := o.host.Server().Nodes().Info(nodeID, new(api.QueryOptions).WithContext(ctx))
	return err == nil && node.Status == api.NodeStatusDisconnected, err
}

func live(alloc *api.Allocation) bool {
	return alloc != nil && !alloc.ServerTerminalStatus() && !alloc.ClientTerminalStatus()
}

func inherits(alloc *api.Allocation, from string) bool {
	return live(alloc) && alloc.PreviousAllocation == from
}

func sticky(alloc *api.Allocation) bool {
	disk := alloc.GetTaskGroup().EphemeralDisk
	return *disk.Sticky || *disk.Migrate
}

func (o *Oracle) serverHasStopped(ctx context.Context, allocID string) (bool, error) {
	alloc, err := o.lookUp(ctx, allocID)
	return !live(alloc), err
}

// hasHeir reports whether one of the wanted allocations may need the directory of the other.
func (o *Oracle) hasHeir(ctx context.Context, allocID string, wanted []string) (bool, error) {
	old, err := o.lookUp(ctx, allocID)
	if err != nil {
		return false, err
	}
	return o.anyOf(ctx, wanted, func(heir *api.Allocation) bool {
		switch {
		case inherits(heir, allocID):
			return sticky(heir) || heir.ClientStatus == api.AllocClientStatusPending
		case !inherits(heir, "") || !sticky(heir):
			return false
		case old != nil:
			return old.Name == heir.Name
		}
		return o.hasTasksOf(heir, allocID)
	})
}

// hasTasksOf reports whether the other allocation's directory shows tasks, and the heir has them all.
func (o *Oracle) hasTasksOf(heir *api.Allocation, allocID string) bool {
	entries, _ := os.ReadDir(o.host.DiskPath(path.Join(testhost.AllocDir, allocID))) // It may have just gone.
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return entry.Name() == "alloc" || !entry.IsDir() })
	return len(entries) > 0 && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return !slices.ContainsFunc(heir.GetTaskGroup().Tasks, func(task *api.Task) bool { return task.Name == entry.Name() })
	})
}

// replaced reports whether one of the wanted allocations runs in place of the old one.
func (o *Oracle) replaced(ctx context.Context, old *api.Allocation, wanted []string) (bool, error) {
	return o.anyOf(ctx, wanted, func(newer *api.Allocation) bool {
		return live(newer) && newer.Name == old.Name && newer.ClientStatus == api.AllocClientStatusRunning
	})
}

func (o *Oracle) anyOf(ctx context.Context, allocIDs []string, match func(*api.Allocation) bool) (bool, error) {
	for _, id := range allocIDs {
		alloc, err := o.lookUp(ctx, id)
		if err != nil {
			return false, err
		}
		if match(alloc) {
			return true, nil
		}
	}
	return false, nil
}
