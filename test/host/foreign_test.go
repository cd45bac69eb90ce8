package host_test

import (
	"slices"
	"testing"

	"reaper/internal/testhost"
)

func TestLookalikes(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.start(idle("live", docker))
	reasons := map[string]string{}
	create := func(engine testhost.Engine, name, reason string, flags ...string) {
		h.run(engine.CLI(slices.Concat([]string{"create", "--name", name}, flags, []string{testhost.Image})...)...)
		reasons[name] = reason
	}
	label := func(alloc string) string { return "--label=" + testhost.AllocLabel + "=" + alloc }
	for _, engine := range h.Engines() {
		create(engine, "database-on-"+string(engine), "not-nomad")
		// As if started by hand from an image that was committed from a task.
		create(engine, "copy-on-"+string(engine), "mismatch", label(testhost.NewAllocID()))
		unbound := testhost.NewAllocID()
		create(engine, testhost.TaskName("unbound", unbound), "mismatch", label(unbound))
		relabelled := testhost.Seed{Engine: engine, Labels: map[string]string{testhost.AllocLabel: testhost.NewAllocID()}}
		reasons[h.plant(relabelled).Name] = "mismatch"
		reasons[h.plant(testhost.Seed{Engine: engine, State: "running", AllocDir: "/opt/second/alloc"}).Name] = "other-agent"
		reasons[h.plant(testhost.Seed{Engine: engine, AllocDir: testhost.AllocDir + "-old"}).Name] = "other-agent"
	}
	create(docker, testhost.PauseName(testhost.NewAllocID()), "mismatch", "--network=host")
	orphan := h.plant(testhost.Seed{Engine: docker})

	h.removesOnly([]string{orphan.Name}, func() {
		r := h.sweep(complete)
		for name, reason := range reasons {
			r.expect(kept(reason), name)
		}
	})
}

// The operator asked Nomad to leave finished containers for inspection.
func TestContainersKeptByTheAgent(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{KeepContainers: true})
	var allocs []string
	for _, engine := range h.Engines() {
		h.must(h.Submit(h.ctx, testhost.Batch(string(engine), testhost.Task("main", engine, "true"))))
		alloc := h.allocationOf(string(engine))
		h.must(h.AwaitStatus(h.ctx, alloc, "run", "complete"))
		h.awaitContainer("main-"+alloc, "exited")
		allocs = append(allocs, alloc)
	}

	h.changesNothing(func() { h.sweep(complete).expect(kept("keep-exited"), allocs...) })
	h.removesOnly(allocs, func() { h.sweep(complete, "--keep-exited=0s").expect(removed("finished"), allocs...) })
}

func TestImagesAndVolumes(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.start(idle("live", docker))
	for _, engine := range h.Engines() {
		h.step(string(engine), func(h *host) {
			list := func(what string) string { return h.shell(string(engine) + " " + what + " ls --quiet | sort") }
			h.shell("tar -C /etc -c hostname | " + string(engine) + " import - localhost/preloaded:1")
			h.run(engine.CLI("volume", "create", "named")...)
			images := list("image")

			first := h.plant(testhost.Seed{Engine: engine, Volumes: []string{"/data"}})
			volumes := list("volume")
			if volumes == "named" {
				h.t.Fatal("the container has no anonymous volume")
			}
			h.removesOnly([]string{first.Name}, func() { h.sweep(complete) })
			if got := list("volume"); got != volumes {
				h.t.Errorf("volumes after a plain sweep: %q, want %q", got, volumes)
			}

			second := h.plant(testhost.Seed{Engine: engine, Volumes: []string{"/data", "named:/named"}})
			if list("volume") == volumes {
				h.t.Fatal("the container has no anonymous volume")
			}
			h.removesOnly([]string{second.Name}, func() { h.sweep(complete, "--remove-volumes") })
			if got := list("volume"); got != volumes {
				h.t.Errorf("volumes after --remove-volumes: %q, want all but the orphan's anonymous one: %q", got, volumes)
			}

			if got := list("image"); got != images {
				h.t.Errorf("images: %q, want %q", got, images)
			}
			h.run("test", "-d", testhost.AllocDir+"/"+allocOf(second)+"/alloc")
		})
	}
}
