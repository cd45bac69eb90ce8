package sweep

import (
	"errors"
	"maps"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/policy"
)

// noteDirectories stores what a later pass must know to delete a directory after a wait.
func noteDirectories(store Store, r Result) error {
	if wait := r.Inputs.RemoveDirsAfter; wait == nil || *wait == 0 {
		return nil
	}
	return errors.Join(stampDirectories(store, r), nameDirectories(store, r))
}

func directoryGone(s *inventory.Snapshot, id inventory.AllocID) bool {
	allSeen := s.Answered(inventory.SourceHost) && len(s.Agent.AllocDirs) > 0
	return allSeen && s.Traces[id].Directory == ""
}

// nameDirectories remembers each directory's job. By the end of the wait the servers have
// forgotten it, and --keep must still match.
func nameDirectories(store Store, r Result) error {
	s := r.Snapshot
	jobs := map[inventory.AllocID]inventory.Job{}
	maps.Copy(jobs, r.Inputs.Jobs)
	fromServers := func(id inventory.AllocID, job inventory.Job) {
		job.FromServers = true
		jobs[id] = job
	}
	for _, a := range r.Plan.Allocations {
		switch {
		case a.Directory == "":
		case a.Record.ID != "":
			fromServers(a.ID, a.Record.Job)
		case a.Job.Name != "" && !jobs[a.ID].FromServers:
			jobs[a.ID] = a.Job
		}
	}
	for id, a := range s.Listed {
		if s.Traces[id].Directory != "" {
			fromServers(id, a.Job)
		}
	}
	maps.DeleteFunc(jobs, func(id inventory.AllocID, _ inventory.Job) bool { return directoryGone(s, id) })
	if maps.Equal(jobs, r.Inputs.Jobs) {
		return nil
	}
	return store.SaveJobs(jobs)
}

// stampDirectories starts the wait of each directory that is newly idle, and ends that of each
// that is in use again or gone.
func stampDirectories(store Store, r Result) error {
	s, in := r.Snapshot, r.Inputs
	stamps := map[inventory.AllocID]time.Time{}
	for id, stamp := range in.IdleSince {
		if !directoryGone(s, id) && !s.Listed[id].Live() {
			stamps[id] = stamp
		}
	}
	for _, a := range r.Plan.Allocations {
		switch {
		case a.Idle == inventory.No:
			delete(stamps, a.ID)
		case a.Idle == inventory.Yes && !policy.PlausibleStamp(stamps[a.ID], s.Traces[a.ID].Contents, s.Taken):
			stamps[a.ID] = s.Taken.UTC()
		}
	}
	if maps.EqualFunc(stamps, in.IdleSince, time.Time.Equal) {
		return nil
	}
	return store.SaveIdleSince(stamps)
}
