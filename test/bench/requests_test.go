package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// BenchmarkRequests counts what this release and the baseline ask of Nomad, side by side: while
// allocations with native services run, and for each one that comes and goes.
func BenchmarkRequests(b *testing.B) {
	const count = 10
	h := boot(b, testhost.Options{})
	var taps []*traffic
	for _, program := range []string{"reaper", h.baseline()} {
		t, flag := h.tap(program + ".sock")
		taps = append(taps, t)
		h.shell(fmt.Sprintf("systemd-run --quiet --unit %[1]s -p Type=notify /usr/bin/%[1]s run --interval 1s --grace 3s --stuck-after 5s --web.listen-address none %s", program, flag))
	}
	// requests counts those of each daemon while do runs, and for a while after it.
	requests := func(do func()) (made [2]float64) {
		for i, t := range taps {
			made[i] = -t.total()
		}
		do()
		time.Sleep(15 * time.Second)
		for i, t := range taps {
			made[i] += t.total()
		}
		return made
	}
	requests(func() {})
	task := testhost.Task("web", testhost.Docker, testhost.Idle)
	task.Services = []*api.Service{{Name: "${NOMAD_JOB_NAME}", Provider: "nomad"}}
	coming := requests(func() { h.run(testhost.Job("web", task), count) })
	idle := requests(func() {})
	going := requests(func() { h.must(h.StopJob(b.Context(), "web")) })
	after := requests(func() {})
	b.ReportMetric(idle[0]+after[0], "idle-requests")
	b.ReportMetric((coming[0]+going[0]-coming[1]-going[1])/count, "more-requests/allocation")
}

func (t *traffic) total() (requests float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, replies := range t.replies {
		requests += float64(len(replies))
	}
	return requests
}
