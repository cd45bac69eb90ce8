package host_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// Each case has an orphan of its own, and kills reaper as one step of clearing it completes, before
// reaper hears that it did.
func TestKilledAtEachStep(t *testing.T) {
	h := bootForPodmanJobs(t, testhost.Options{})
	type point struct {
		engine testhost.Engine
		step   string
	}
	points := []point{
		{docker, "stop"}, {docker, "portmap"}, {docker, "firewall"}, {docker, "bridge"}, {docker, "remove"},
		{podman, "stop"}, {podman, "portmap"}, {podman, "firewall"}, {podman, "bridge"},
	}
	var jobs []*api.Job
	for i, p := range points {
		jobs = append(jobs, testhost.Web(string(p.engine)+"-"+p.step, p.engine, 8000+i))
	}
	orphans := h.abandon(jobs...)
	live := h.start(testhost.Web("live", docker, 8080))[0]

	for i, p := range points {
		h.step(fmt.Sprintf("%s after %s", p.engine, p.step), func(h *host) {
			address := h.traces(orphans[i]).Address()
			switch p.step {
			case "stop":
				h.killAfterRequest(p.engine, orphans[i], func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/stop") })
			case "remove":
				h.killAfterRequest(p.engine, orphans[i], func(r *http.Request) bool { return r.Method == http.MethodDelete })
			default:
				h.reaper(-1, "sweep", "--grace=0s", h.wrapPlugin(p.step, "$real; kill -KILL $PPID"), orphans[i])
			}

			h.removesOnly(orphans[i:i+1], func() { h.sweep(complete, orphans[i]) })
			h.expectGone(orphans[i])
			if rules := h.forwardRules(address); len(rules) > 0 {
				h.t.Errorf("its address is still let through: %q", rules)
			}
		})
	}
	h.expectServing(8080, live)
}

// killAfterRequest sweeps the allocation through a proxy, and kills reaper once the engine has
// carried out the first request that matches.
func (h *host) killAfterRequest(engine testhost.Engine, alloc string, fatal func(*http.Request) bool) {
	h.t.Helper()
	ctx, kill := context.WithCancel(h.ctx)
	defer kill()
	proxy := h.EngineProxy(engine)
	proxy.ModifyResponse = func(reply *http.Response) error {
		if fatal(reply.Request) {
			kill()
			<-reply.Request.Context().Done()
		}
		return nil
	}
	socket := "/opt/" + alloc[:8] + ".sock"
	h.must(h.ServeSocket(socket, proxy))
	flag := map[testhost.Engine]string{docker: "--docker-host", podman: "--podman-socket"}[engine]

	result, err := h.Exec(ctx, "reaper", "sweep", "--grace=0s", flag, "unix://"+socket, alloc)
	if !errors.Is(err, context.Canceled) {
		h.t.Fatalf("reaper never reached the step: %v, %+v", err, result)
	}
}
