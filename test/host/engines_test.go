package host_test

import (
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/runtime"
	"reaper/internal/testhost"
)

func TestEngineOddities(t *testing.T) {
	h := boot(t, testhost.Options{})
	h.step("a Podman container stalled in stopping", stalledContainerGoes)
	if !strings.HasPrefix(h.Options().Podman, "3.") {
		h.step("a record that only Podman's storage holds", storageRecordIsListed)
	}
	h.step("the agent's DOCKER_HOST", func(h *host) {
		h.must(h.ServeSocket("/opt/other.sock", h.EngineProxy(docker)))
		h.must(h.WriteUnit(h.ctx, "nomad.service.d/docker.conf", []byte("[Service]\nEnvironment=DOCKER_HOST=unix:///opt/other.sock\n")))
		h.must(h.StopAgent(h.ctx))
		h.must(h.StartAgent(h.ctx))
		for _, flags := range [][]string{nil, {"--nomad-config=/etc/nomad.d"}} {
			sources := h.sweep(complete, flags...).Sources
			if !slices.Contains(sources, source{Name: "docker", Address: "unix:///opt/other.sock", OK: true}) {
				h.t.Errorf("with %v, the sources are %+v", flags, sources)
			}
		}
	})
}

// The container ignores SIGTERM. The stop, conmon and the container are then killed in that order,
// so that nobody is left to record its end.
func stalledContainerGoes(h *host) {
	c := h.plant(testhost.Seed{Engine: podman, State: "running", Script: `trap "" TERM; while :; do sleep 1; done`})
	processes := h.run("podman", "inspect", "--format={{.State.ConmonPid}} {{.State.Pid}}", c.ID)
	h.run("systemd-run", "--unit=stop", "podman", "stop", "--time=3600", c.ID)
	stopping := func() error { // Podman 6 calls it running in its Docker API.
		state := h.run("podman", "ps", "--all", "--filter=id="+c.ID, "--format={{.State}}")
		return unless(strings.EqualFold(state, "stopping"), "it is "+state)
	}
	h.await("it to be stopping", stopping)
	h.signal("stop", "KILL")
	h.shell("kill -KILL " + processes)
	h.await("it to stay so", stopping)

	h.removesOnly([]string{c.Name}, func() { h.sweep(complete).expect(removed("forgotten"), c.Name) })
}

// Podman's database is put back to before the container was made, as a power cut can leave it.
func storageRecordIsListed(h *host) {
	whole := h.plant(testhost.Seed{Engine: podman, State: "running"})
	name := testhost.TaskName("web", testhost.NewAllocID())
	h.shell(`db=$(find /var/lib/containers/storage -maxdepth 2 -name bolt_state.db -o -name db.sql); cp $db /tmp/db
		podman create --name ` + name + ` ` + testhost.Image + `; cat /tmp/db >$db`)

	socket := filepath.Join(h.t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	h.must(err)
	server := &http.Server{Handler: h.EngineProxy(podman)}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	engine := runtime.New(runtime.Endpoint{Engine: inventory.Podman, Address: "unix://" + socket})
	defer engine.Close()

	records, err := engine.StorageRecords(h.ctx)
	if err != nil || len(records) != 1 || records[0].Name != name || records[0].Created.IsZero() {
		h.t.Errorf("the records are %+v: %v", records, err)
	}
	if c, _, err := engine.Inspect(h.ctx, whole.ID); err != nil || c.Started.Before(c.Created) {
		h.t.Errorf("the whole container is %+v: %v", c, err)
	}
	if locks, _, err := engine.Locks(h.ctx); err != nil || locks.Free < 2000 || locks.Free > 2047 {
		h.t.Errorf("the locks are %+v: %v", locks, err)
	}
	h.run("podman", "rm", "--force", "--time=0", whole.ID, name)
}
