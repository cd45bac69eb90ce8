package bench

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// reload empties the firewall, as a restart of nftables.service does.
const reload = "nft flush ruleset; iptables -P FORWARD DROP"

// BenchmarkReloadLatency times a port's return, as the neighbour sees it, under a daemon with its default settings.
func BenchmarkReloadLatency(b *testing.B) {
	const port = 8080
	h := boot(b, testhost.Options{})
	id, err := h.RunJob(b.Context(), testhost.Web("web", testhost.Docker, port))
	h.must(err)
	h.daemon("")
	time.Sleep(10 * time.Second) // No repair is made in the agent's first seconds.
	var worst time.Duration
	for range 5 {
		h.shell(reload)
		ended := time.Now()
		worst = max(worst, h.firstAnswer(port, id).Sub(ended))
		time.Sleep(3 * time.Second)
	}
	b.ReportMetric(worst.Seconds(), "worst-s")
}

// BenchmarkReload50 has 50 allocations with a port each. It sets a sweep after a reload against the
// bare calls that make the same rules, eight at a time, and an idle pass against the earlier release's.
func BenchmarkReload50(b *testing.B) {
	h := boot(b, testhost.Options{AgentConfig: `telemetry { collection_interval = "10m" }
client { gc_max_allocs = 1000 }`})
	job := testhost.Web("web", testhost.Docker, 0)
	job.TaskGroups[0].Networks[0].DynamicPorts = []api.Port{{Label: "http", To: 80}}
	h.run(job, 50)
	attachments := h.attachments()
	for _, a := range attachments {
		h.must(h.WriteFile(b.Context(), "/opt/rules/"+a.ContainerID, []byte(h.rulesScript(a)), 0o644))
	}
	b.Run("Idle", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		host{h.Host, b}.againstBaseline()
	})
	b.Run("Repair", func(b *testing.B) {
		h := host{h.Host, b}
		afterReload := func(script string) func() float64 {
			return func() float64 {
				h.shell(reload)
				took := h.milliseconds(script)
				h.awaitAnswers(attachments)
				return took
			}
		}
		// Plugins that start together on an empty firewall race for the chains that they share.
		took := medians(7, afterReload(`set -- /opt/rules/*; sh -e $1; shift; echo "$@" | xargs -n 1 -P 8 sh -e
			iptables -A NOMAD-ADMIN -o nomad -d 172.26.64.0/20 -j ACCEPT`), afterReload("reaper sweep"))
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took[0], "bare-ms")
		b.ReportMetric(took[1], "reaper-ms")
		b.ReportMetric(took[1]/took[0], "reaper/bare")
	})
}

// rulesScript runs the attachment's firewall and portmap plugins. No plugin makes the masquerade
// rules alone, so those are the four calls of iptables that write them.
func (h host) rulesScript(a attachment) string {
	var ips []struct{ Address string }
	h.must(json.Unmarshal(a.Result.IPs, &ips))
	script := fmt.Sprintf(`nat="iptables -t nat"; $nat -N %[1]s; $nat -A %[1]s -d %[2]s -j ACCEPT; $nat -A %[1]s ! -d 224.0.0.0/4 -j MASQUERADE
address=%[2]s; $nat -A POSTROUTING -s ${address%%/*} -j %[1]s
`, "CNI-"+a.ContainerID[:8], ips[0].Address)
	return script + h.addScript(a, a.NetNS, "firewall", "portmap")
}
