package policy

import (
	"slices"

	"reaper/internal/inventory"
)

// RepairFate is what is to become of repairs that have just been made.
type RepairFate int

// The fates of a repair.
const (
	// RepairInDoubt leaves the repair unfinished, for the next pass to go on from.
	RepairInDoubt RepairFate = iota
	// RepairWhole has been seen to have every part in place.
	RepairWhole
	// RepairPartial has done what it could, but the path is not seen to be whole.
	RepairPartial
	// RepairIneffective has left a part missing that it was to put back.
	RepairIneffective
	// RepairUnwanted must be taken back at once, or its port rules would shadow a replacement's.
	RepairUnwanted
	// RepairReplaced has given way to a network of Nomad's making.
	RepairReplaced
)

// AfterRepair judges an allocation's repairs by a look taken after them, and says why.
// complete reports that every source answered in that look.
func AfterRepair(a Allocation, made []Repair, nodeID string, complete bool) (RepairFate, string) {
	var begun bool
	paths, pending := map[string]inventory.Path{}, map[string]Repair{}
	for _, it := range a.Items {
		if n, ok := it.Subject.(Network); ok && !n.HalfMade {
			paths[n.File], begun = n.Path, begun || n.RepairBegun
		} else if r, ok := it.Subject.(Repair); ok {
			pending[r.File] = r
		}
	}
	// A new interface is one that Nomad's teardown does not know of, so only that needs the witnesses again.
	switch w, rewired := a.Witnesses, slices.ContainsFunc(made, Repair.rewires); {
	case rewired && (w.Servers == inventory.Gone || w.Servers == inventory.Found && !w.Allocation.Live()):
		return RepairUnwanted, "the allocation was stopped meanwhile"
	case complete && len(paths) == 0:
		return RepairUnwanted, "its network was torn down meanwhile"
	case rewired && complete && !begun: // An agent does that as it starts.
		return RepairReplaced, "Nomad has made its network afresh meanwhile"
	case rewired && !WantedHere(w, nodeID):
		return RepairInDoubt, "the network is back, but it is not known whether the allocation is still wanted: " + w.BothSay()
	}
	fate, why := RepairWhole, ""
	for _, r := range made {
		_, stillWanted := pending[r.File]
		switch path := paths[r.File]; {
		case !path.Read:
			fate, why = RepairPartial, "its path could not be checked afterwards"
		case stillWanted && path.Lacks(r.Parts...):
			return RepairIneffective, "even after the repair, " + gapsOf(path)
		case len(path.Gaps) > 0:
			fate, why = RepairPartial, "even after the repair, "+gapsOf(path)
		}
	}
	return fate, why
}
