package host_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

func TestHoldBacks(t *testing.T) {
	h := boot(t, testhost.Options{})
	labelled := testhost.Web("labelled", docker, 8081)
	labelled.TaskGroups[0].Tasks[0].SetConfig("labels", []map[string]string{{"reaper.keep": "true"}})
	allocs := h.abandon(testhost.Web("precious", docker, 8080), labelled)
	precious, marked := allocs[0], allocs[1]

	h.step("a label keeps the task, and so its network", func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(complete, marked)
			r.expect(kept("keep-label"), "web-"+marked)
			r.expect(kept("tasks-kept"), testhost.PauseName(marked))
			r.expectNetwork(kept("tasks-kept"), marked)
		})
	})
	for what, pattern := range map[string]string{"job": "preci*", "task": "web", "container": "web-" + precious[:8] + "*"} {
		h.step("a pattern in reaper.env keeps by "+what+" name", func(h *host) {
			h.writeForStep(envFile, "REAPER_KEEP="+pattern+"\n")
			h.changesNothing(func() { h.sweep(complete).expect(kept("keep-pattern"), "web-"+precious) })
		})
	}
	expectPaused := func(h *host) {
		h.changesNothing(func() {
			r := h.sweep(complete)
			r.expect(kept("paused"), precious)
			if !r.Paused {
				h.t.Error("the report does not say paused")
			}
		})
	}
	h.step("the pause file", func(h *host) {
		h.writeForStep("/etc/reaper/paused", "")
		expectPaused(h)
	})
	h.step("the pause in the node's metadata", func(h *host) {
		h.setPauseMeta("true")
		defer h.setPauseMeta("false")
		expectPaused(h)
	})
	h.step("a process that shares the namespace", func(h *host) {
		pid := h.run("docker", "inspect", "--format={{.State.Pid}}", testhost.PauseName(precious))
		h.run("systemd-run", "--unit=lodger", "--service-type=exec", "--property=NetworkNamespacePath=/proc/"+pid+"/ns/net", "sleep", "infinity")
		h.undo("systemctl stop lodger")
		h.removesOnly([]string{"web-" + precious}, func() {
			r := h.sweep(complete)
			r.expect(kept("in-use"), testhost.PauseName(precious))
			r.expectNetwork(kept("in-use"), precious)
		})
	})
	h.step("a wired pause container that may be another cluster's", func(h *host) {
		h.must(h.Forget(h.ctx, precious))
		dir := testhost.AllocDir + "/" + precious
		h.run("mv", dir, "/opt/moved")
		h.undo("mv /opt/moved " + dir)
		h.expectText("the plan, while the notes have it", h.reaper(complete, "sweep", "--dry-run", "--grace=0s", precious).Stdout, "would remove 1 container")
		h.run("mv", "/var/lib/reaper/notes.json", "/opt")
		h.undo("mv /opt/notes.json /var/lib/reaper")
		h.changesNothing(func() { h.sweep(complete).expect(kept("maybe-foreign"), testhost.PauseName(precious)) })
	})
	h.step("with no hold left, it goes", func(h *host) {
		h.removesOnly([]string{precious}, func() { h.sweep(complete) })
		h.expectGone(precious)
	})
	h.expectServing(8081, marked)
}

func TestBrake(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.abandon(idle("a", docker), idle("b", docker))
	h.plant(testhost.Seed{Engine: podman, State: "running"})
	exited := h.plant(testhost.Seed{Engine: podman})

	r := h.sweep(complete, "--max-stops=2")
	r.expect(removed("forgotten"), exited.Name)
	left := h.containers()
	if len(left) != 1 || left[0].State != "running" {
		t.Fatalf("of three running orphans, two may go; left: %v", left)
	}
	r.expect(kept("brake"), left[0].Name)

	h.removesOnly([]string{left[0].Name}, func() { h.sweep(complete, "--max-stops=2") })
}

// setPauseMeta sets the metadata as "nomad node meta apply" does, and waits for the server to hear.
func (h *host) setPauseMeta(value string) {
	h.t.Helper()
	const key = "reaper.paused"
	_, err := h.Agent().Nodes().Meta().Apply(&api.NodeMetaApplyRequest{Meta: map[string]*string{key: &value}}, nil)
	h.must(err)
	id, err := h.NodeID(h.ctx)
	h.must(err)
	h.await("the server to have the metadata", func() error {
		node, _, err := h.Server().Nodes().Info(id, nil)
		if err != nil {
			return err
		}
		return unless(node.Meta[key] == value, fmt.Sprintf("%s is %q", key, node.Meta[key]))
	})
}
