package bench

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"reaper/internal/testhost"
)

func BenchmarkRemove200(b *testing.B) {
	h := boot(b, testhost.Options{})
	removing := func(remove func([]testhost.Container) float64) func() float64 {
		return func() float64 {
			planted := h.plant(200, "exited")
			h.listByAPI()
			took := remove(planted)
			left, err := h.Containers(b.Context())
			if h.must(err); len(left) > 0 {
				b.Fatalf("%d containers are left", len(left))
			}
			return took
		}
	}
	paths := func(planted []testhost.Container, suffix string) map[testhost.Engine][]string {
		all := map[testhost.Engine][]string{}
		for _, c := range planted {
			all[c.Engine] = append(all[c.Engine], apiPath(c.Engine, "/containers/"+c.ID+suffix))
		}
		return all
	}
	// Each planting first serves the readings, which change nothing and show where the time goes.
	var observing, reading []float64
	read := func(planted []testhost.Container) {
		observing = append(observing, h.milliseconds("reaper sweep --dry-run --grace 0s"))
		reading = append(reading, h.listByAPI()+h.callAPI(http.MethodGet, paths(planted, "/json")))
	}
	took := medians(5, removing(func(planted []testhost.Container) float64 {
		read(planted)
		return h.milliseconds("reaper sweep --grace 0s")
	}), removing(func(planted []testhost.Container) float64 {
		read(planted)
		return h.callAPI(http.MethodDelete, paths(planted, ""))
	}))
	b.ReportMetric(median(observing), "dry-run-ms")
	b.ReportMetric(median(reading), "api-list-inspect-ms")
	loop := removing(func(planted []testhost.Container) float64 {
		var commands []string
		for _, c := range planted {
			commands = append(commands, fmt.Sprintf("%s rm %s", c.Engine, c.ID))
		}
		return h.milliseconds(strings.Join(commands, "; "))
	})()
	b.ReportMetric(took[0], "reaper-ms")
	b.ReportMetric(took[1], "api-ms")
	b.ReportMetric(loop, "shell-ms")
	b.ReportMetric(took[0]/took[1], "reaper/api")
	b.ReportMetric(loop/took[0], "shell/reaper")
}

// BenchmarkScale is the worst case: every container is a suspect, to be inspected and looked up.
func BenchmarkScale(b *testing.B) {
	h := boot(b, testhost.Options{})
	const dryRun = "reaper sweep --dry-run --grace 0s"
	measure := func(more int) []float64 {
		h.plant(more, "created")
		h.listByAPI()
		return medians(7, h.listByAPI, func() float64 { return h.milliseconds(dryRun) }, func() float64 { return h.peakMiB(dryRun) })
	}
	small, large := measure(200), measure(1800)
	b.ReportMetric(small[1], "reaper-200-ms")
	b.ReportMetric(large[1], "reaper-2000-ms")
	b.ReportMetric(large[1]/small[1], "reaper-growth")
	b.ReportMetric(large[0]/small[0], "listing-growth")
	b.ReportMetric(large[2], "2000-peak-MiB")
}

func BenchmarkLargeStateFile(b *testing.B) {
	h := boot(b, testhost.Options{})
	h.plant(2, "created")
	h.must(h.StopAgent(b.Context()))
	// Exit code 3 shows that the file was read, since nothing is an orphan without it.
	dryRun := fmt.Sprintf("reaper sweep --dry-run --grace 0s --nomad-addr %s", h.ServerURL())
	measure := func(mebibytes int64) []float64 {
		h.growState(mebibytes << 20)
		if exit := h.shell(dryRun + " --check >/dev/null && echo 0 || echo $?"); exit != "3" {
			b.Fatalf("--check exits with %s, so the file was not read", exit)
		}
		return medians(5, func() float64 { return h.peakMiB(dryRun) }, func() float64 { return h.milliseconds(dryRun) })
	}
	small, large := measure(1), measure(200)
	b.ReportMetric(small[0], "1MiB-peak-MiB")
	b.ReportMetric(large[0], "200MiB-peak-MiB")
	b.ReportMetric(large[0]-small[0], "growth-MiB")
	b.ReportMetric(large[1], "200MiB-ms")
}

// growState adds allocations of 100 KiB to the stopped agent's own file, until its data has that size.
func (h host) growState(size int64) {
	db, err := bbolt.Open(h.DiskPath(testhost.StateDir+"/state.db"), os.FileMode(0o600), &bbolt.Options{NoSync: true})
	h.must(err)
	defer func() { h.must(db.Close()) }()
	record := make([]byte, 100<<10)
	_, _ = rand.Read(record)
	for reached := int64(0); reached < size; {
		h.must(db.Update(func(tx *bbolt.Tx) error {
			reached = tx.Size()
			all, err := tx.CreateBucketIfNotExists([]byte("allocations"))
			h.must(err)
			bucket, err := all.CreateBucket([]byte(testhost.NewAllocID()))
			h.must(err)
			return bucket.Put([]byte("alloc"), record)
		}))
	}
}
