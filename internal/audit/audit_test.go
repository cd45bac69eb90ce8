package audit_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"reaper/internal/audit"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

func TestEntries(t *testing.T) {
	t.Setenv("SUDO_USER", "operator")
	s := sample.Snapshot()
	sample.AddOrphan(s, sample.ID(1), inventory.StateExited)
	anonymous := strings.Repeat("ab", 32)
	s.Containers[0].Volumes, s.Containers[0].ExitCode = []string{"data", anonymous}, 3
	s.Containers[0].Job.Name = "shop\nremoved container user=someone"
	s.Traces[sample.ID(1)] = inventory.Traces{Directory: "/d", Scanned: true}
	a := policy.Decide(s, policy.Inputs{}, s.Taken).Allocations[0]
	shared := []string{
		" alloc=00000001 alloc_id=" + string(a.ID), ` job="shop\nremoved container user=someone" namespace=default logs=/d/alloc/logs reason=forgotten`,
		` servers="the servers have no such allocation" client="the client does not track it" command=sweep user="operator as `,
	}
	for _, test := range []struct {
		step sweep.Step
		want []string
	}{
		{sweep.Step{Action: policy.Remove}, []string{"about to remove container name=web-", "container_id=web@00000001 engine=docker image=shop:1 state=exited exit_code=3 volumes_left=data," + anonymous}},
		{sweep.Step{Action: policy.Remove, Done: true, RemoveVolumes: true}, []string{"removed container name", "volumes_left=data kind", "outcome=removed"}},
		{sweep.Step{Action: policy.Stop, Done: true, Err: errors.New("too busy")}, []string{"failed to stop container", `outcome=failed error="too busy"`}},
		{sweep.Step{Action: policy.Release, Done: true}, []string{"released network network=nomad interface=eth0 addresses=172.26.64.2"}},
	} {
		test.step.Allocation, test.step.Item = a, a.Items[slices.IndexFunc(a.Items, func(it policy.Item) bool {
			return it.Key == "web@00000001" && test.step.Action != policy.Release || it.Kind == policy.KindNetwork
		})]
		line := audit.New("sweep", nil).Entry(test.step).String()
		for _, want := range append(test.want, shared...) {
			if !strings.Contains(line, want) || strings.Contains(line, "\n") {
				t.Errorf("want %s in\n%s", want, line)
			}
		}
	}
}
