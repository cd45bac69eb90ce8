package host_test

import (
	"testing"

	"reaper/internal/testhost"
)

// The tests here make Podman's database and its storage disagree.

// Podman's database is put back to before the container was made, as a power cut can leave it.
func TestAStorageRecordIsAFinding(t *testing.T) {
	// Podman 3 lists no such records.
	h := boot(t, testhost.Options{Podman: testhost.SystemPodman})
	h.plant(testhost.Seed{Engine: podman, Labels: map[string]string{"reaper.keep": "true"}})
	alloc := testhost.NewAllocID()
	create := "podman create --name " + testhost.TaskName("web", alloc) + " " + testhost.Image
	h.shell(`db=$(find /var/lib/containers/storage -maxdepth 2 -name bolt_state.db -o -name db.sql); cp $db /tmp/db; ` + create + `; cat /tmp/db >$db`)
	outlastStuckAfter()

	s := h.startService(everySetting...)
	s.awaitMetric(`reaper_findings{code="storage-record"}`, 1)
	h.run("systemctl", "stop", "reaper")
	found := h.sweepEverything(complete).expectFindingSays("storage-record", alloc, "web-"+alloc)
	if _, err := h.Shell(h.ctx, create); err == nil {
		t.Fatal("the name is free")
	}
	h.shell(found.Next)
	h.shell(create)
}

// Podman deletes a container's layer, then its record in storage, and its database entry last.
func TestARemovalThatPodmanDidNotFinishHoldsUpNothingElse(t *testing.T) {
	h := boot(t, testhost.Options{Podman: testhost.SystemPodman})
	const storage = "/var/lib/containers/storage"
	for name, undone := range map[string]string{
		"its files are gone": storage + "/libpod/bolt_state.db " + storage + "/db.sql",
		"its layer is gone":  storage + "/libpod/bolt_state.db " + storage + "/db.sql " + storage + "/*-containers/containers.json",
	} {
		h.step(name, func(h *host) {
			orphan := h.abandon(idle("old", docker))[0]
			damaged := h.plant(testhost.Seed{Engine: podman, State: "exited"})
			h.shell("systemctl stop podman.socket podman.service; tar -cf /tmp/undone --ignore-failed-read " + undone +
				"; podman rm " + damaged.ID + "; tar -xf /tmp/undone -C /; systemctl start podman.socket")

			r := h.sweepEverything(complete)
			r.expect(kept("unverified"), allocOf(damaged))
			h.shell(r.expectFindingSays("storage-record", allocOf(damaged), damaged.Name, "lost its files").Next)
			h.expectGone(orphan)
			h.shell("podman create --name " + damaged.Name + " " + testhost.Image + "; podman rm " + damaged.Name)
		})
	}
}
