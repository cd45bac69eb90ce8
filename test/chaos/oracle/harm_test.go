package oracle

import "testing"

const testID = "0a1b2c3d-0000-4000-8000-123456789abc"

func TestAllowances(t *testing.T) {
	remove := func(role Role, prefix string) act {
		return act{role: role, step: stepRemove, allocID: testID, container: container{name: prefix + testID}}
	}
	release := func(role Role) act { return act{role: role, step: stepRelease, allocID: testID} }
	running, wired := circumstances{signsOfLife: signsOfLife{running: true}}, circumstances{signsOfLife: signsOfLife{wired: true}}
	stuck, stopping := circumstances{stuck: true}, circumstances{stuck: true, killed: true}

	for _, test := range []struct {
		name    string
		act     act
		now     circumstances
		allowed bool
	}{
		{"useless pause container", remove(Prestart, "nomad_init_"), circumstances{}, true},
		{"dead network", release(Prestart), circumstances{}, true},
		{"wired pause container", remove(Prestart, "nomad_init_"), wired, false},
		{"network of a running task", release(Prestart), running, false},
		{"network, by the daemon", release(Daemon), circumstances{}, false},
		{"exited pause container, by the daemon", remove(Daemon, "nomad_init_"), stuck, false},
		{"stuck service", remove(Daemon, "web-"), stuck, true},
		{"service that is not stuck", remove(Daemon, "web-"), circumstances{}, false},
		{"exited task, by prestart", remove(Prestart, "web-"), stuck, false},
		{"stuck batch task", remove(Daemon, RunOnce+"-"), stuck, false},
		{"stuck batch task that is being stopped", remove(Daemon, RunOnce+"-"), stopping, true},
		{"stuck poststop task", remove(Daemon, Poststop+"-"), stopping, false},
	} {
		if _, allowed := test.act.allowance(test.now); allowed != test.allowed {
			t.Errorf("%s: allowed is %t, want %t", test.name, allowed, test.allowed)
		}
	}
}
