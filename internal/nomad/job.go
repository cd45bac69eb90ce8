package nomad

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/inventory"
)

// job names the only fields that are decoded.
type job struct {
	Stop                 bool
	Version, CreateIndex uint64
}

// Job asks the leader whether a job is still wanted, and in which version.
func (c *Client) Job(ctx context.Context, named inventory.Job) (inventory.JobState, error) {
	var j job
	r, err := c.get(ctx, "/v1/job/"+url.PathEscape(named.ID), api.QueryOptions{Namespace: named.Namespace}, into(&j))
	notFound := r.status == http.StatusNotFound && r.refusal == "job not found"
	switch {
	case err != nil && !notFound:
		return inventory.JobState{}, fmt.Errorf("read a job: %w", err)
	case !r.leader:
		return inventory.JobState{}, errNoLeader
	}
	return inventory.JobState{Wanted: inventory.FactOf(!notFound && !j.Stop), Version: inventory.JobVersion{CreateIndex: j.CreateIndex, Version: j.Version}}, nil
}
