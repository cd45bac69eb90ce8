package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// BenchmarkRepairLatency restarts Docker under a daemon that has its default settings, and times
// the port's return as the neighbour sees it. Nomad's default restart delay is 15 s.
func BenchmarkRepairLatency(b *testing.B) {
	h := boot(b, testhost.Options{})
	h.daemon("")
	for i, delay := range []time.Duration{5 * time.Second, 15 * time.Second} {
		b.Run(fmt.Sprint("RestartDelay=", delay), func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			host{h.Host, b}.repairLatency(delay, 8080+i)
		})
	}
}

func (h host) repairLatency(delay time.Duration, port int) {
	ctx := h.b.Context()
	job := testhost.Web(fmt.Sprint("web-", port), testhost.Docker, port)
	job.TaskGroups[0].RestartPolicy.Delay = &delay
	id, err := h.RunJob(ctx, job)
	h.must(err)
	h.must(h.AwaitServing(ctx, port, id))

	var afterDocker, afterTask time.Duration
	for range 3 {
		began := time.Now()
		h.must(h.Systemctl(ctx, "restart", "docker"))
		back := time.Now()
		answered := h.firstAnswer(port, id)
		h.must(h.AwaitRestarted(ctx, began, id))
		alloc, err := h.Allocation(ctx, id)
		h.must(err)
		afterDocker, afterTask = max(afterDocker, answered.Sub(back)), max(afterTask, answered.Sub(testhost.LastStart(alloc, "web")))
	}
	h.b.ReportMetric(afterDocker.Seconds(), "worst-s-after-docker")
	h.b.ReportMetric(afterTask.Seconds(), "worst-s-after-task")
	// Its restarts would wake the daemon for the next job.
	h.must(h.StopJob(ctx, *job.ID))
	h.must(h.AwaitStatus(ctx, id, api.AllocDesiredStatusStop, api.AllocClientStatusComplete))
}

// firstAnswer calls the port ten times a second. A longer call would wait for TCP to try again.
func (h host) firstAnswer(port int, id string) time.Time {
	for deadline := time.Now().Add(testhost.Patience); time.Now().Before(deadline); {
		ctx, cancel := context.WithTimeout(h.b.Context(), 100*time.Millisecond)
		if page, _ := h.Get(ctx, testhost.Neighbour, port); page == id { // Any failure means not yet.
			cancel()
			return time.Now()
		}
		<-ctx.Done()
		cancel()
	}
	h.b.Fatalf("%s does not answer on port %d", id, port)
	return time.Time{}
}

// BenchmarkRepair50 sets one sweep against the plugins' own work: the same ADDs into the same
// namespaces, eight at a time, with no look before or after.
func BenchmarkRepair50(b *testing.B) {
	const count = 50
	h := boot(b, testhost.Options{AgentConfig: `telemetry { collection_interval = "10m" }
client { gc_max_allocs = 1000 }`})
	job := testhost.Web("web", testhost.Docker, 0)
	job.TaskGroups[0].Networks[0].DynamicPorts = []api.Port{{Label: "http", To: 80}}
	h.run(job, count)
	attachments := h.attachments()
	var ids []string
	for _, a := range attachments {
		ids = append(ids, a.ContainerID)
	}
	if len(ids) != count {
		b.Fatalf("the CNI cache has %d entries", len(ids))
	}

	took := medians(3, func() float64 {
		h.must(h.RestartDocker(b.Context(), ids...))
		return h.bareAdds(attachments)
	}, func() float64 {
		h.listByAPI()
		took := h.milliseconds("reaper sweep --grace 0s")
		h.awaitAnswers(attachments)
		return took
	})
	b.ReportMetric(took[0], "add-ms")
	b.ReportMetric(took[1], "reaper-ms")
	b.ReportMetric(took[1]/took[0], "reaper/add")
}

// attachment is an entry of the CNI cache.
type attachment struct {
	ContainerID, NetNS string
	Config             []byte
	CapabilityArgs     json.RawMessage
	Result             struct {
		CNIVersion string          `json:"cniVersion"`
		Interfaces json.RawMessage `json:"interfaces"`
		IPs        json.RawMessage `json:"ips"`
	}
}

func (h host) attachments() []attachment {
	files, err := filepath.Glob(h.DiskPath("/var/lib/cni/results/nomad-*"))
	h.must(err)
	all := make([]attachment, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		h.must(err)
		h.must(json.Unmarshal(text, &all[i]))
	}
	return all
}

func (h host) awaitAnswers(attachments []attachment) {
	for _, a := range attachments {
		var args struct{ PortMappings []struct{ HostPort int } }
		h.must(json.Unmarshal(a.CapabilityArgs, &args))
		h.must(h.AwaitServing(h.b.Context(), args.PortMappings[0].HostPort, a.ContainerID))
	}
}

// bareAdds times the ADDs, and then deletes the interfaces again. The cache still names the lost
// namespaces, so reaper finds the host as the restart left it.
func (h host) bareAdds(attachments []attachment) float64 {
	var namespaces []string
	for _, a := range attachments {
		namespace := h.shell("docker inspect --format={{.NetworkSettings.SandboxKey}} " + testhost.PauseName(a.ContainerID))
		h.must(h.WriteFile(h.b.Context(), "/opt/adds/"+a.ContainerID, []byte(h.addScript(a, namespace, "loopback", "bridge")), 0o644))
		namespaces = append(namespaces, namespace)
	}
	took := h.milliseconds("ls -d /opt/adds/* | xargs -n 1 -P 8 sh -e")
	h.awaitAnswers(attachments)
	h.shell("for ns in " + strings.Join(namespaces, " ") + "; do nsenter --net=$ns ip link delete eth0; done; sleep 2")
	return took
}

// addScript runs those of the attachment's plugins in turn, with its addresses given to the static plugin.
func (h host) addScript(a attachment, namespace string, plugins ...string) string {
	var list struct {
		CNIVersion, Name string
		Plugins          []map[string]json.RawMessage
	}
	h.must(json.Unmarshal(a.Config, &list))
	result := []byte("null")
	if !slices.Contains(plugins, "bridge") {
		result, _ = json.Marshal(a.Result) // It was JSON a moment ago.
	}
	script := fmt.Sprintf("export CNI_COMMAND=ADD CNI_CONTAINERID=%s CNI_NETNS=%s CNI_IFNAME=eth0 CNI_PATH=%s\nresult='%s'\n",
		a.ContainerID, namespace, testhost.CNIPath, result)
	for _, plugin := range list.Plugins {
		if !slices.Contains(plugins, strings.Trim(string(plugin["type"]), `"`)) {
			continue
		}
		if plugin["ipam"] != nil {
			plugin["ipam"] = fmt.Appendf(nil, `{"type": "static", "addresses": %s, "routes": [{"dst": "0.0.0.0/0"}]}`, a.Result.IPs)
		}
		plugin["cniVersion"], plugin["name"] = fmt.Appendf(nil, "%q", list.CNIVersion), fmt.Appendf(nil, "%q", list.Name)
		plugin["runtimeConfig"] = a.CapabilityArgs
		config, err := json.Marshal(plugin)
		h.must(err)
		script += fmt.Sprintf("result=$($CNI_PATH/%s <<END\n{\"prevResult\": $result, %s\nEND\n)\n", plugin["type"], config[1:])
	}
	return script
}
