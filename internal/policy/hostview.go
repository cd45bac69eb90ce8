package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// hostView is the whole host while it is being decided: what its allocations have in common.
type hostView struct {
	Inputs
	snapshot *inventory.Snapshot
	now      time.Time

	// moment is now, by the clock of the notes too.
	moment inventory.Moment
	// budget is how many more running tasks the brake allows.
	budget int
	kinds  []KindInfo

	// dependants lists, by a container's ID or name, the containers that have joined its namespaces.
	dependants map[string][]*inventory.Container
	// unlinked lists, by socket, the containers of which that is not known.
	unlinked map[string][]*inventory.Container
	// livePorts and liveAddresses are those of the live allocations here.
	livePorts     map[int]bool
	liveAddresses map[string]bool
	// pendingSuccessors has, by an allocation's ID, a pending allocation here that replaces it.
	pendingSuccessors map[inventory.AllocID]inventory.AllocID
}

func newHostView(s *inventory.Snapshot, in Inputs, now time.Time) *hostView {
	h := &hostView{
		Inputs: in, snapshot: s, now: now, moment: momentOf(in.Notes, s, now), budget: in.MaxStops - len(in.Charged), kinds: Kinds(),
		dependants: map[string][]*inventory.Container{}, unlinked: map[string][]*inventory.Container{},
		livePorts: map[int]bool{}, liveAddresses: map[string]bool{}, pendingSuccessors: map[inventory.AllocID]inventory.AllocID{},
	}
	if h.IgnoreKeep = in.IgnoreKeep && len(in.Only) > 0; h.IgnoreKeep {
		h.Keep = nil
	}
	for i := range s.Containers {
		c := &s.Containers[i]
		for _, joined := range c.DependsOn {
			h.dependants[joined] = append(h.dependants[joined], c)
		}
		if mayNeedOthers(*c) && !c.LinksKnown() {
			h.unlinked[c.Socket] = append(h.unlinked[c.Socket], c)
		}
	}
	for _, a := range s.Listed {
		if !a.Live() {
			continue
		}
		for _, port := range a.Ports {
			h.livePorts[port] = true
		}
		if a.Previous != "" && a.Status == inventory.StatusPending {
			h.pendingSuccessors[a.Previous] = max(h.pendingSuccessors[a.Previous], a.ID)
		}
	}
	for _, n := range s.Networks {
		for _, address := range n.Addresses {
			h.liveAddresses[address] = h.liveAddresses[address] || s.Listed[n.Alloc].Live()
		}
	}
	return h
}

// allocViews groups the snapshot by allocation, in the order of IDs.
func (h *hostView) allocViews() []*allocView {
	s := h.snapshot
	only := map[inventory.AllocID]bool{}
	for _, id := range h.Only {
		only[id] = true
	}
	byID := make(map[inventory.AllocID]*allocView, len(s.Traces))
	var leftOut allocView
	get := func(id inventory.AllocID) *allocView {
		if len(only) > 0 && !only[id] {
			return &leftOut
		}
		if byID[id] == nil {
			byID[id] = &allocView{hostView: h, Allocation: Allocation{ID: id, Witnesses: s.Witnesses[id]}, listed: s.Listed[id], traces: s.Traces[id]}
		}
		return byID[id]
	}
	for _, c := range s.Containers {
		identity := inventory.Identify(c, s.Agent.AllocDirs)
		v := get(identity.Alloc)
		v.containers = append(v.containers, Container{c, identity})
	}
	for _, n := range s.Networks {
		v := get(n.Alloc)
		v.networks = append(v.networks, n)
	}
	if len(s.Firewall.Unleased) > 0 {
		get("")
	}
	for id, a := range s.Listed {
		if get(id); h.waitsLong(a) {
			get(a.Previous)
		}
	}
	for id := range s.Traces {
		get(id)
	}

	all := make([]*allocView, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		v := byID[id]
		slices.SortFunc(v.containers, func(a, b Container) int {
			return cmp.Or(cmp.Compare(b.Identity.Role, a.Identity.Role), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
		})
		v.describe()
		all = append(all, v)
	}
	return all
}

// judge decides about every item, and returns the allocations in the order of IDs. The brake is
// spent first on the orphans that hold a live allocation's port, since those do harm by staying.
func (h *hostView) judge() []*allocView {
	all, table := h.allocViews(), holds()
	for _, urgent := range []bool{true, false} {
		for _, v := range all {
			if v.holdsLivePort() == urgent {
				v.judge(table)
			}
		}
	}
	return all
}

// ago rounds the time since a moment for a sentence of evidence.
func (h *hostView) ago(moment time.Time) time.Duration {
	return max(h.now.Sub(moment), 0).Round(time.Second)
}

func latest(moments ...time.Time) time.Time { return slices.MaxFunc(moments, time.Time.Compare) }
