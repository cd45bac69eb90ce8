package audit_test

import (
	"errors"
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
	a := policy.Decide(s, policy.Rules{}, s.Taken).Allocations[0]
	shared := []string{
		" alloc_id=" + string(a.ID), ` job="shop\nremoved container user=someone" namespace=default reason=forgotten`,
		` servers="the servers have no such allocation" client="the client does not track it" command=sweep user="operator as `,
	}
	for _, test := range []struct {
		event sweep.Event
		want  []string
	}{
		{sweep.Event{Step: sweep.Remove}, []string{"about to remove container name=web-", "container_id=web@00000001 engine=docker image=shop:1 state=exited exit_code=3 volumes_left=data," + anonymous}},
		{sweep.Event{Step: sweep.Remove, Done: true, RemoveVolumes: true}, []string{"removed container name", "volumes_left=data alloc", "outcome=removed"}},
		{sweep.Event{Step: sweep.Stop, Done: true, Err: errors.New("too busy")}, []string{"failed to stop container", `outcome=failed error="too busy"`}},
		{sweep.Event{Step: sweep.Release, Done: true}, []string{"released network network=nomad interface=eth0 addresses=172.26.64.2"}},
	} {
		test.event.Allocation, test.event.Container, test.event.Network = a, a.Containers[0], a.Networks[0]
		line := audit.New("sweep", nil).Entry(test.event).String()
		for _, want := range append(test.want, shared...) {
			if !strings.Contains(line, want) || strings.Contains(line, "\n") {
				t.Errorf("want %s in\n%s", want, line)
			}
		}
	}
}
