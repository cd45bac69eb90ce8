package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"reaper/internal/inventory"
)

// strandedMounts finds the CSI volumes that no agent will unmount: a dead allocation's, and then those
// that its orphaned plugin has staged for nobody.
func (v *allocView) strandedMounts() []Finding {
	mounts := v.traces.VolumeMounts
	for _, c := range v.containers {
		if !slices.ContainsFunc(c.CSIMounts, func(point string) bool { return strings.Contains(point, "/per-alloc/") }) && !v.hasLivePlugin(c) {
			mounts = slices.Concat(mounts, c.CSIMounts)
		}
	}
	inUse := v.first(func(it *Item) bool { return it.RunningTask() && !it.Acts() && !isPlugin(it) }) != nil
	unmanaged := v.verdict.Acts() && (v.Witnesses.Tracked == inventory.No || v.longSince(v.Record.Modified, v.StuckAfter))
	if len(mounts) == 0 || !unmanaged || inUse || v.Prestart {
		return nil
	}
	return []Finding{v.finding(StrandedVolume,
		"no agent will unmount its CSI volumes at "+strings.Join(mounts, ", ")+", and an orphaned plugin stays while they are mounted", advice{next: command("umount", mounts...)})}
}

func isPlugin(it *Item) bool {
	c, _ := it.Subject.(Container)
	return c.IsCSIPlugin()
}

// hasLivePlugin reports whether a live allocation's plugin serves the same volumes as the container.
func (h *hostView) hasLivePlugin(c Container) bool {
	return len(c.CSIMounts) > 0 && slices.ContainsFunc(h.snapshot.Containers, func(other inventory.Container) bool {
		return h.snapshot.Listed[inventory.NamedAllocation(other.Name)].Live() && slices.Equal(other.CSIRoots, c.CSIRoots)
	})
}

// UnofferedVolumes lists the dynamic host volumes on the disk that the node does not offer.
func UnofferedVolumes(s *inventory.Snapshot, in Inputs, node inventory.Node) []inventory.HostVolume {
	return slices.DeleteFunc(slices.Clone(s.HostVolumes), func(volume inventory.HostVolume) bool {
		id := inventory.AllocID(path.Base(volume.Path))
		isAllocation := s.Listed[id].ID != "" || in.Notes.Allocations[id].Proved || s.Witnesses[id].Servers == inventory.Found
		return isAllocation || slices.ContainsFunc(node.VolumePaths, func(offered string) bool { return strings.Contains(offered+"/", "/"+string(id)+"/") })
	})
}

// strandedHostVolumes finds the dynamic host volumes that the client has forgotten along with its state.
func (h *hostView) strandedHostVolumes() (found []Finding) {
	s := h.snapshot
	if s.Node.TakesWork == inventory.Unknown || len(h.Only) > 0 {
		return nil
	}
	for _, volume := range UnofferedVolumes(s, h.Inputs, s.Node) {
		if h.longSince(volume.Created, h.StuckAfter) {
			found = append(found, Allocation{}.finding(StrandedVolume,
				"this node does not offer the dynamic host volume in "+volume.Path+", so jobs that need it are blocked", advice{
					next:  command("reaper volume-spec", path.Base(volume.Path)) + " | nomad volume register -",
					needs: "host-volume-read and host-volume-register", caveat: "if the servers no longer know it and nothing needs it, delete the directory",
				}))
		}
	}
	return found
}

func (h *hostView) diskIsFilling() bool {
	limit := h.snapshot.Agent.DiskThreshold
	return limit > 0 && h.snapshot.Disk.Percent() > limit || h.snapshot.Disk.Full()
}

// diskFindings finds a disk that has no room, or that is past the agent's own threshold while reaper could free some of it.
func (h *hostView) diskFindings(all []*allocView) []Finding {
	if !h.diskIsFilling() || len(h.Only) > 0 || h.Prestart {
		return nil
	}
	dead, keys := Directory{}, []string{}
	dead.Measured = true
	for _, v := range all {
		if it := firstOf(v, func(it *Item, _ Directory) bool { return it.Acts() || it.cause.awaitsDeletion }); it != nil {
			keys, dead.Bytes, dead.Measured = append(keys, it.Key), dead.Bytes+it.DiskBytes, dead.Measured && v.traces.Contents.Measured
		}
	}
	disk, code := h.snapshot.Disk, DiskFilling
	evidence := fmt.Sprintf("the disk of alloc_dir is %.0f%% full, with %s free", disk.Percent(), Size(disk.Available))
	if disk.Inodes > 0 {
		evidence += fmt.Sprintf(" and room for %d more files", disk.FreeInodes)
	}
	advised := advice{next: command("du -xh --max-depth=2", h.snapshot.Agent.AllocDirs[0])}
	switch {
	case disk.Full():
		code, evidence = DiskFull, evidence+", so new allocations fail"
	case len(keys) == 0:
		return nil
	}
	if len(keys) > 0 {
		evidence += fmt.Sprintf("; reaper could delete %s of dead allocations (%s)", Plural(len(keys), "directory"), cmp.Or(dead.SizeText(), "not measured yet"))
		advised.next = fmt.Sprintf("reaper sweep --remove-dirs-above %d", max(min(int(h.snapshot.Agent.DiskThreshold), int(disk.Percent())-1, 90), 1))
	}
	for _, engine := range slices.Sorted(maps.Keys(disk.Reclaimable)) {
		if bytes := disk.Reclaimable[engine]; bytes > 0 {
			evidence += fmt.Sprintf("; %s holds %s of unused images and caches", engine, Size(bytes))
		}
	}
	return []Finding{Allocation{}.finding(code, evidence, advised)}
}
