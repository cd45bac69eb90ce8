package change

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestARepairOfRulesIsTakenBackOnlyAfterATeardown(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	o := newOutage(t)
	o.must(o.mend(inventory.PartPorts))
	if undone, err := o.w.UndoRepair(t.Context(), o.network); undone || err != nil || pluginCalls(o.Fixture) != "ADD portmap" {
		t.Error(undone, err, o.Calls())
	}
	o.Remove("calls")
	o.Write("on-ADD-portmap", o.tearDown())
	if err := o.mend(inventory.PartPorts); !errors.Is(err, inventory.ErrUndone) || pluginCalls(o.Fixture) != "ADD portmap, DEL portmap, DEL bridge" {
		t.Error(err, o.Calls())
	}
}

func TestARepairStopsIfTheOperatorsRulesHaveGoneSinceItWasJudged(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	o := newOutage(t)
	o.UseIPTables()
	mend := inventory.Mend{Network: o.network, Parts: []inventory.Part{inventory.PartPorts}, Guarded: []string{"iptables CNI-ADMIN"}}
	o.Write("rules", "*filter\n")
	if err := o.w.Repair(t.Context(), mend); !hasProblem(err, "have gone") || o.Calls() != "" {
		t.Error(err, o.Calls())
	}
	o.Write("rules", "*filter\n-A CNI-ADMIN -j DROP\n")
	o.must(o.w.Repair(t.Context(), mend))
}

func TestAcceptRulesGoOnlyWhileNobodyCanLeaseTheirAddress(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	const address = "172.26.64.9"
	f := cnitest.New(t)
	f.UseIPTables()
	f.Write("old/nomad/lock", "")
	f.Write("rules", "*filter\n-A CNI-FORWARD -s "+address+"/32 -j ACCEPT\n")
	release := func(patience time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		return networksOf(f).ReleaseUnleased(ctx, "nomad", address)
	}

	lock := flock.New(f.Dir + "/old/nomad/lock")
	if err := errors.Join(lock.Lock(), release(time.Second), lock.Unlock()); !hasProblem(err, "lock the leases") || f.Calls() != "" {
		t.Error("while host-local runs:", err, f.Calls())
	}
	f.Write("old/nomad/"+address, string(sample.ID(1)))
	if err := release(time.Minute); !errors.Is(err, inventory.ErrGone) || f.Calls() != "" {
		t.Error("once it is leased:", err, f.Calls())
	}
	f.Remove("old/nomad/" + address)
	if err := release(time.Minute); !hasProblem(err, "still has 1 accept rules") {
		t.Error("with a plugin that does nothing:", err)
	}
	f.Write("on-DEL-firewall", "sed -i /CNI-FORWARD/d rules")
	if err := release(time.Minute); err != nil {
		t.Error(err)
	}
}
