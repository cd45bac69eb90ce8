package oracle

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// The server has no say in what the client wants. It is asked about the conditions of an allowance, and
// about what a job wants that the client has forgotten.

// askTime bounds a question to the server.
const askTime = 5 * time.Second

// replacementMemory is for how long a replacement that has ended may still be reaper's reason to stop
// the old copy. It covers the age that reaper's decisions may have, on a loaded machine.
const replacementMemory = 20 * time.Second

func notFound(err error) bool {
	answer, ok := errors.AsType[api.UnexpectedResponseError](err)
	return ok && answer.StatusCode() == http.StatusNotFound
}

func query(ctx context.Context) (*api.QueryOptions, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	return new(api.QueryOptions).WithContext(ctx), cancel
}

// lookUp returns nil for an allocation that the server does not know.
func (o *Oracle) lookUp(ctx context.Context, allocID string) (*api.Allocation, error) {
	q, cancel := query(ctx)
	defer cancel()
	alloc, _, err := o.host.Server().Allocations().Info(allocID, q)
	if notFound(err) {
		return nil, nil
	}
	return alloc, err
}

// awaited reports whether the server waits for the allocation's node to reconnect. It never calls a
// system job's allocation unknown that was still pending.
func (o *Oracle) awaited(ctx context.Context, alloc *api.Allocation) (bool, error) {
	if !live(alloc) || alloc.ClientStatus != api.AllocClientStatusPending || *alloc.Job.Type != api.JobTypeSystem {
		return live(alloc) && alloc.ClientStatus == api.AllocClientStatusUnknown, nil
	}
	q, cancel := query(ctx)
	defer cancel()
	node, _, err := o.host.Server().Nodes().Info(alloc.NodeID, q)
	return err == nil && node.Status == api.NodeStatusDisconnected, err
}

func live(alloc *api.Allocation) bool {
	return alloc != nil && !alloc.ServerTerminalStatus() && !alloc.ClientTerminalStatus()
}

// isOnlyCopy reports whether the server wants the allocation, and no replacement runs or has just run.
// With the server away there is no telling.
func (o *Oracle) isOnlyCopy(ctx context.Context, allocID string) bool {
	old, _ := o.lookUp(ctx, allocID)
	if !live(old) {
		return false
	}
	q, cancel := query(ctx)
	defer cancel()
	others, _, err := o.host.Server().Jobs().Allocations(old.JobID, false, q)
	// A purge of the job empties the list before it stops the allocation.
	listed := slices.ContainsFunc(others, func(a *api.AllocationListStub) bool { return a.ID == allocID })
	return err == nil && listed && !slices.ContainsFunc(others, func(newer *api.AllocationListStub) bool { return standsIn(newer, old, time.Now()) })
}

func standsIn(newer *api.AllocationListStub, old *api.Allocation, now time.Time) bool {
	started := false
	for _, task := range newer.TaskStates {
		started = started || !task.StartedAt.IsZero()
	}
	lately := newer.ClientStatus == api.AllocClientStatusRunning || now.Sub(time.Unix(0, newer.ModifyTime)) < replacementMemory
	return newer.Name == old.Name && newer.CreateIndex > old.CreateIndex && started && lately
}

func (o *Oracle) serverHasStopped(ctx context.Context, allocID string) (bool, error) {
	alloc, err := o.lookUp(ctx, allocID)
	return !live(alloc), err
}

// firstStopped returns the first of the allocations that the server does not want, or "".
func (o *Oracle) firstStopped(ctx context.Context, allocIDs ...string) (string, error) {
	for _, id := range allocIDs {
		if stopped, err := o.serverHasStopped(ctx, id); stopped || err != nil {
			return id, err
		}
	}
	return "", nil
}

func (o *Oracle) wantsSystemJob(ctx context.Context, jobID string) (bool, error) {
	q, cancel := query(ctx)
	defer cancel()
	job, _, err := o.host.Server().Jobs().Info(jobID, q)
	if notFound(err) {
		return false, nil
	}
	return err == nil && !*job.Stop && *job.Type == api.JobTypeSystem, err
}

func (o *Oracle) rows(ctx context.Context) (rows []row, err error) {
	q, cancel := query(ctx)
	defer cancel()
	registered, _, err := o.host.Server().Services().Get(Service, q)
	for _, r := range registered {
		rows = append(rows, row{r.AllocID, r.Port})
	}
	return rows, err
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
