package bench

import (
	"fmt"
	"os"
	"testing"
	"time"

	"reaper/internal/testhost"
)

// BenchmarkBacklog deletes dead directories while each request to Nomad takes 50 ms.
func BenchmarkBacklog(b *testing.B) {
	h := boot(b, testhost.Options{})
	h.run(testhost.Job("live", testhost.Task("web", testhost.Docker, testhost.Idle)), 1)
	for _, command := range []string{"sweep", "run"} {
		for _, count := range []int{400, 4000} {
			b.Run(fmt.Sprint(command, "/", count), func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				host{h.Host, b}.backlog(command, count)
			})
		}
	}
}

func (h host) backlog(command string, count int) {
	for range count {
		h.must(os.MkdirAll(h.DiskPath(testhost.AllocDir+"/"+testhost.NewAllocID()+"/alloc/logs"), 0o755))
	}
	traffic, flag := h.tap(fmt.Sprint(command, count, ".sock"))
	traffic.delay = 50 * time.Millisecond
	took := h.milliseconds(fmt.Sprintf(`reaper %s --grace 0s --remove-dirs-after 0 %s 2>/dev/null &
		until [ $(ls %s | wc -l) = 1 ]; do kill -0 $!; sleep 0.2; done; kill $! 2>/dev/null || true; wait`, command, flag, testhost.AllocDir))
	h.b.ReportMetric(took/float64(count), "ms/directory")
	h.b.ReportMetric(traffic.total()/float64(count), "requests/directory")
}
