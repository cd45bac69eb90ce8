package sweep_test

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestARegistrationGoesBeforeItsTask(t *testing.T) {
	id := sample.ID(1)
	registered := func() *bench {
		b := emptyBench()
		b.host.Containers = []inventory.Container{sample.Task(id, "web", inventory.Docker, inventory.StateRunning)}
		sample.AddRegistration(b.host, id)
		return b
	}
	superseded := func(b *bench) {
		old, newer := sample.Allocation(id, "run", "unknown", "running"), sample.Allocation(sample.ID(2), "run", "running", "running")
		old.NodeID, old.Name, newer.Name, newer.CreateIndex = "old", "shop.web[0]", "shop.web[0]", 2
		b.host.Witnesses[id], b.host.Listed[newer.ID] = inventory.Witnesses{Servers: inventory.Found, Allocation: old, Tracked: inventory.No}, newer
		b.host.Containers = append(b.host.Containers, sample.Task(newer.ID, "web", inventory.Docker, inventory.StateRunning))
	}
	play(t, registered, map[string]scene{
		"in order": {superseded, "lock, deregister, stop web, remove web, unlock | registration=removed web=removed | 0"},
		"a copy that stays registered goes on answering": {
			func(b *bench) { superseded(b); b.fail = "deregister" }, "lock, deregister, unlock | registration=failed web=skipped | 1",
		},
		"an orphan does not": {func(b *bench) { b.fail = "deregister" }, "lock, deregister, stop web, remove web, unlock | registration=failed web=removed | 1"},
	})
}

func TestAFindingEndsWithItsItems(t *testing.T) {
	for fail, want := range map[string]int{"": 0, "deregister": 2} {
		b := emptyBench()
		sample.AddRegistration(b.host, sample.ID(1))
		b.fail = fail
		if r := b.run(t.Context()); len(r.Plan.Findings) != 1 || len(r.Findings()) != want {
			t.Errorf("%+v became %+v", r.Plan.Findings, r.Findings())
		}
	}
}

func TestDirectoriesThatGoForRoomShareTheirLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := onlyDirectories(400)
		b.in.RemoveDirsAfter, b.in.RemoveDirsAbove, b.host.Disk, b.deletionTakes = nil, 1, inventory.Disk{Used: 1000}, 100*time.Millisecond
		if b.run(t.Context()); len(b.host.Traces) > 0 || b.looks > 40 || b.asked > 600 {
			t.Errorf("%d are left, after %d looks at %d", len(b.host.Traces), b.looks, b.asked)
		}
	})
}

func TestTheOldestDirectoriesGoUntilThereIsRoom(t *testing.T) {
	for _, daemon := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := onlyDirectories(6)
			for id, traces := range b.host.Traces {
				traces.Contents.Created = sample.Ago(time.Duration(id[7]) * time.Hour)
				b.host.Traces[id] = traces
			}
			b.in.Daemon, b.in.RemoveDirsAfter, b.in.RemoveDirsAbove = daemon, nil, 90
			b.host.Disk, b.deletionTakes = inventory.Disk{Used: 93, Available: 7}, 7*time.Second
			for range 30 {
				b.pass().Run(t.Context())
				time.Sleep(time.Second)
			}
			time.Sleep(time.Minute)
			if left := slices.Sorted(maps.Keys(b.host.Traces)); !slices.Equal(left, []inventory.AllocID{sample.ID(1), sample.ID(2), sample.ID(3)}) {
				t.Errorf("daemon %t leaves %v", daemon, left)
			}
		})
	}
}
