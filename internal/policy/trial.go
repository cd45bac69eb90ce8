package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// trial is one allocation under judgement, with all the evidence that bears on it.
type trial struct {
	Allocation
	snapshot *inventory.Snapshot
	rules    Rules
	now      time.Time

	// listed is the node list's entry, or the zero Allocation, which is neither live nor ended.
	listed inventory.Allocation
	traces inventory.Traces
	// jobNames holds every name that any source gives the job.
	jobNames []string
}

// trials groups the snapshot by allocation, in the order of IDs.
func trials(s *inventory.Snapshot, rules Rules, now time.Time) []*trial {
	byID := map[inventory.AllocID]*trial{}
	get := func(id inventory.AllocID) *trial {
		if byID[id] == nil {
			byID[id] = &trial{
				Allocation: Allocation{ID: id, Witnesses: s.Witnesses[id]},
				snapshot:   s, rules: rules, now: now, listed: s.Listed[id], traces: s.Traces[id],
			}
		}
		return byID[id]
	}
	for _, c := range s.Containers {
		identity := inventory.Identify(c, s.Agent.AllocDirs)
		t := get(identity.Alloc)
		t.Containers = append(t.Containers, Container{Container: c, Identity: identity})
	}
	for _, n := range s.Networks {
		t := get(n.Alloc)
		t.Networks = append(t.Networks, Network{Network: n})
	}
	for id := range s.Listed {
		get(id)
	}
	for id := range s.Traces {
		get(id)
	}

	all := make([]*trial, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if t := byID[id]; len(rules.Only) == 0 || slices.Contains(rules.Only, id) {
			t.nameJob()
			slices.SortFunc(t.Containers, func(a, b Container) int {
				return cmp.Or(cmp.Compare(b.Identity.Role, a.Identity.Role), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
			})
			all = append(all, t)
		}
	}
	return all
}

func (t *trial) nameJob() {
	jobs := []inventory.Job{t.Witnesses.Allocation.Job, t.listed.Job}
	for _, c := range t.Containers {
		if c.Identity.Owner == inventory.Ours {
			jobs = append(jobs, c.Job)
		}
	}
	for _, n := range t.Networks {
		jobs = append(jobs, n.Job)
	}
	for _, job := range jobs {
		t.Job.ID = cmp.Or(t.Job.ID, job.ID)
		t.Job.Name = cmp.Or(t.Job.Name, job.Name, job.ID)
		t.Job.Namespace = cmp.Or(t.Job.Namespace, job.Namespace)
		for _, name := range []string{job.ID, job.Name} {
			if name != "" && !slices.Contains(t.jobNames, name) {
				t.jobNames = append(t.jobNames, name)
			}
		}
	}
}

// forced reports whether the operator vouches for this allocation. trials has applied Only.
func (t *trial) forced() bool { return t.rules.Force && len(t.rules.Only) > 0 }

// first returns the first container that matches, or nil.
func (t *trial) first(match func(Container) bool) *Container {
	if i := slices.IndexFunc(t.Containers, match); i >= 0 {
		return &t.Containers[i]
	}
	return nil
}

// candidate reports whether the container is ours, or may turn out to be once inspected.
func (c Container) candidate() bool {
	return c.Identity.Owner == inventory.Ours || c.Identity.Owner == inventory.Presumed
}

func (c Container) isPause() bool { return c.candidate() && c.Identity.Role == inventory.RolePause }
func (c Container) isTask() bool  { return c.candidate() && c.Identity.Role == inventory.RoleTask }

// ago rounds the time since a moment for a sentence of evidence.
func (t *trial) ago(moment time.Time) time.Duration {
	return max(t.now.Sub(moment), 0).Round(time.Second)
}

func latest(moments ...time.Time) time.Time { return slices.MaxFunc(moments, time.Time.Compare) }
