package bench

import (
	"fmt"
	"os"
	"testing"

	"reaper/internal/testhost"
)

// baseline installs the binary that BENCH_BASELINE names, and returns the command that runs it.
func (h host) baseline() string {
	path := os.Getenv("BENCH_BASELINE")
	if path == "" {
		h.b.Fatal(`BENCH_BASELINE must name an earlier release's binary; "make bench" builds one`)
	}
	h.must(h.CopyFile(h.b.Context(), path, "/usr/bin/reaper-baseline", 0o755))
	return "reaper-baseline"
}

// crowdWithProcesses brings the host to 2,000 processes.
func (h host) crowdWithProcesses() {
	h.shell(`systemd-run --quiet --collect --unit crowd -p TasksMax=infinity sh -c \
		'for i in $(seq $((2000 - $(ls -d /proc/[0-9]* | wc -l)))); do sleep infinity & done; touch /run/crowded; wait'
	until test -e /run/crowded; do sleep 1; done`)
}

// againstBaseline compares an idle pass with that of the earlier release: as a command, and in the daemon.
func (h host) againstBaseline() {
	programs := []string{"reaper", h.baseline()}
	sweep := func(program string) func() float64 {
		return func() float64 { return h.milliseconds(program + " sweep") }
	}
	took := medians(21, sweep(programs[0]), sweep(programs[1]))
	h.b.ReportMetric(took[0], "sweep-ms")
	h.b.ReportMetric(took[0]/took[1], "sweep/baseline")

	daemon := func(program string) func() float64 {
		return func() float64 {
			h.shell("systemd-run --quiet --collect --unit bench -p Type=notify /usr/bin/" + program + " run --interval 300ms")
			defer h.shell("systemctl stop bench")
			h.awaitPasses(2)
			first := h.scrape()
			h.awaitPasses(22)
			last := h.scrape()
			since := func(series string) float64 { return last[series] - first[series] }
			return 1000 * since("reaper_pass_duration_seconds_sum") / since("reaper_pass_duration_seconds_count")
		}
	}
	took = medians(5, daemon(programs[0]), daemon(programs[1]))
	h.b.ReportMetric(took[0], "daemon-pass-ms")
	h.b.ReportMetric(took[0]/took[1], "daemon-pass/baseline")
}

// BenchmarkDeadDirectories is a sweep that finds 400 left-over directories and may not delete them.
func BenchmarkDeadDirectories(b *testing.B) {
	h := boot(b, testhost.Options{})
	h.run(testhost.Job("live", testhost.Task("web", testhost.Docker, testhost.Idle)), 1)
	var ids string
	for range 400 {
		ids += " " + testhost.NewAllocID()
	}
	h.shell(`mkdir /opt/dead; cd /opt/dead
	for id in` + ids + `; do
		mkdir -p $id/alloc/logs $id/alloc/data $id/alloc/tmp $id/web/local $id/web/secrets $id/web/tmp
		echo line >$id/alloc/logs/web.stdout.0
	done
	ls >/opt/dead.list; sleep 61`) // They must outlast the grace.
	move := func(from, to string) { h.shell(fmt.Sprintf("cd %s; mv $(cat /opt/dead.list) %s", from, to)) }
	withDirectories := func(measure func() float64) func() float64 {
		return func() float64 {
			move("/opt/dead", testhost.AllocDir)
			defer move(testhost.AllocDir, "/opt/dead")
			return measure()
		}
	}
	h.listByAPI()
	sweep := func() float64 { return h.milliseconds("reaper sweep") }
	took := medians(21, sweep, withDirectories(sweep))
	b.ReportMetric(took[0], "none-ms")
	b.ReportMetric(took[1], "400-ms")
	b.ReportMetric(took[1]/took[0], "400/none")

	traffic, flag := h.tap("dead.sock")
	b.ReportMetric(withDirectories(func() float64 {
		return h.number(h.shell("reaper sweep --json " + flag + " | grep -c '\"leftover-directory\"'"))
	})(), "findings")
	traffic.report(b)
}
