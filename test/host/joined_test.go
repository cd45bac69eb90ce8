package host_test

import (
	"testing"

	"reaper/internal/testhost"
)

func TestWhatIsInAnOrphansNamespaces(t *testing.T) {
	h := boot(t, testhost.Options{})

	for _, engine := range h.Engines() {
		for _, namespace := range []string{"pid", "network"} {
			h.step("a "+string(engine)+" container that has joined its "+namespace+" namespace", func(h *host) {
				orphan := h.plant(testhost.Seed{Engine: engine, State: "running"})
				h.run(engine.CLI("run", "--detach", "--name=lodger", "--"+namespace+"=container:"+orphan.Name,
					map[string]string{"pid": "--network=none", "network": "--ipc=private"}[namespace], testhost.Image)...)
				h.changesNothing(func() {
					r := h.sweep(complete)
					r.expect(kept("in-use"), orphan.Name)
					r.expectFinding("container-in-use", allocOf(orphan))
				})
				h.run(engine.CLI("rm", "--force", "lodger")...)
				h.removesOnly([]string{orphan.Name}, func() { h.sweep(complete) })
			})
		}
	}
	h.step("its own process in a mount namespace of its own is no outsider", func(h *host) {
		job := testhost.Web("nested", docker, 8080)
		alloc := h.abandon(job)[0]
		// As systemd or bubblewrap in the container would make it.
		pid := h.run("docker", "inspect", "--format={{.State.Pid}}", "web-"+alloc)
		h.shell(`for procs in $(sed -nE 's|^[0-9]+:(name=)?([^:]*):(/.+)|/sys/fs/cgroup/\2\3/cgroup.procs|p' /proc/` + pid + `/cgroup); do
			echo $$ >$procs || true
		done 2>/dev/null
		setsid nsenter --target ` + pid + ` --net --pid unshare --mount sleep 4242 </dev/null >/dev/null 2>&1 &`)
		h.await("the process to start", func() error {
			_, err := h.Run(h.ctx, "pgrep", "--full", "^sleep 4242")
			return err
		})
		h.run("mv", testhost.AllocDir+"/"+alloc, "/opt/moved")
		h.removesOnly([]string{alloc}, func() { h.sweep(complete) })
		h.expectGone(alloc)
	})
}
