package policy_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

// scene is one allocation under test. It starts as a plain orphan: an exited Docker task "web",
// a wired pause container and a network, which both witnesses have forgotten.
type scene struct {
	*inventory.Snapshot
	id     inventory.AllocID
	inputs policy.Inputs
}

func newScene(steps ...step) *scene {
	s := &scene{Snapshot: sample.Snapshot(), id: sample.ID(1), inputs: policy.Inputs{Settings: policy.Settings{Grace: time.Minute, StuckAfter: 2 * time.Minute, MaxStops: 25}}}
	sample.AddOrphan(s.Snapshot, s.id, inventory.StateExited)
	for _, step := range steps {
		step(s)
	}
	return s
}

func (s *scene) decide() policy.Plan { return policy.Decide(s.Snapshot, s.inputs, s.Taken) }

// fates writes the decisions as "web:+forgotten pause:young", where + marks one that acts.
func (s *scene) fates(t *testing.T) string {
	t.Helper()
	var fates []string
	for _, a := range s.decide().Allocations {
		for _, it := range a.Items {
			if rule := it.Reason.Info(); it.Evidence == "" || rule.When == "" || rule.Acts != it.Acts() {
				t.Errorf("%s has a decision that the catalogue does not explain: %+v", it.Key, it.Decision)
			}
			name := string(it.Kind)
			if it.Kind == policy.KindContainer {
				name, _, _ = strings.Cut(it.Key, "@")
			}
			fates = append(fates, name+":"+map[bool]string{true: "+"}[it.Acts()]+string(it.Reason))
		}
	}
	return strings.Join(fates, " ")
}

// containerFates is fates without the kinds of item that have tests of their own.
func (s *scene) containerFates(t *testing.T) string {
	t.Helper()
	return strings.Join(slices.DeleteFunc(strings.Fields(s.fates(t)), func(fate string) bool {
		return strings.HasPrefix(fate, "directory:") || strings.HasPrefix(fate, "repair:")
	}), " ")
}

// A step changes the scene.
type step func(*scene)

func steps(all ...step) []step { return all }

func container(name string, change func(*inventory.Container)) step {
	return func(s *scene) {
		change(&s.Containers[slices.IndexFunc(s.Containers, func(c inventory.Container) bool { return strings.HasPrefix(c.ID, name+"@") })])
	}
}

func web(change func(*inventory.Container)) step   { return container("web", change) }
func pause(change func(*inventory.Container)) step { return container("pause", change) }
func network(change func(*inventory.Network)) step { return func(s *scene) { change(&s.Networks[0]) } }
func inputs(change func(*policy.Inputs)) step      { return func(s *scene) { change(&s.inputs) } }

func witnesses(change func(*inventory.Witnesses)) step {
	return func(s *scene) {
		w := s.Witnesses[s.id]
		change(&w)
		s.Witnesses[s.id] = w
	}
}

func traces(change func(*inventory.Traces)) step {
	return func(s *scene) {
		t := s.Traces[s.id]
		change(&t)
		s.Traces[s.id] = t
	}
}

// servers sets the answer to the look-up by ID.
func servers(desired inventory.Desired, status inventory.Status, task inventory.TaskState) step {
	return func(s *scene) {
		witnesses(func(w *inventory.Witnesses) {
			w.Servers, w.Allocation = inventory.Found, sample.Allocation(s.id, desired, status, task)
		})(s)
	}
}

func record(change func(*inventory.Allocation)) step {
	return witnesses(func(w *inventory.Witnesses) { change(&w.Allocation) })
}

func task(change func(*inventory.Task)) step {
	return record(func(a *inventory.Allocation) {
		t := a.Tasks["web"]
		change(&t)
		a.Tasks["web"] = t
	})
}

func tracked(fact inventory.Fact) step {
	return witnesses(func(w *inventory.Witnesses) { w.Tracked = fact })
}

func answer(a inventory.Answer) step {
	return witnesses(func(w *inventory.Witnesses) { w.Servers = a })
}

func sibling(name string, engine inventory.Engine, state inventory.State) step {
	return func(s *scene) { s.Containers = append(s.Containers, sample.Task(s.id, name, engine, state)) }
}

// stranger adds a Docker container that is not Nomad's, and has joined one of the scene's.
func stranger(joined string, state inventory.State) step {
	return func(s *scene) {
		s.Containers = append(s.Containers, inventory.Container{
			ID: "stranger@", Name: "stranger", Engine: inventory.Docker, Socket: "docker", State: state, LinksRead: true,
			DependsOn: []string{joined + "@" + inventory.Short(s.id)},
		})
	}
}

func process(p inventory.Process) step {
	return traces(func(t *inventory.Traces) { t.Processes = append(t.Processes, p) })
}

func fail(name inventory.SourceName) step { return func(s *scene) { sample.Fail(s.Snapshot, name) } }

func without(names ...string) step {
	return func(s *scene) {
		s.Containers = slices.DeleteFunc(s.Containers, func(c inventory.Container) bool {
			name, _, _ := strings.Cut(c.ID, "@")
			return slices.Contains(names, name)
		})
		if slices.Contains(names, "network") {
			s.Networks = nil
		}
	}
}

func keeping(patterns ...string) step { return inputs(func(r *policy.Inputs) { r.Keep = patterns }) }

// listed puts the servers' answer into the node's list as well.
func listed(s *scene)   { s.Listed[s.id] = s.Witnesses[s.id].Allocation }
func unasked(s *scene)  { delete(s.Witnesses, s.id) }
func taskOnly(s *scene) { without("pause", "network")(s) }
func forced(s *scene)   { s.inputs.Force, s.inputs.Only = true, []inventory.AllocID{s.id} }

// here gives the allocation a directory.
func here(s *scene) {
	traces(func(t *inventory.Traces) {
		t.Directory, t.Contents.Real, t.Contents.LikeAllocation = "/d", inventory.Yes, true
	})(s)
}

func running(s *scene) {
	web(func(c *inventory.Container) {
		c.State, c.Finished, c.MountNS, c.Namespace = inventory.StateRunning, time.Time{}, 2, sample.Wired()
	})(s)
}

// rebooted is the host as prestart finds it after a reboot, with no servers to ask.
func rebooted(s *scene) {
	s.inputs.Prestart, s.Agent.Running, s.Listed = true, inventory.No, nil
	s.Witnesses[s.id] = inventory.Witnesses{Tracked: inventory.Yes}
	pause(func(c *inventory.Container) { c.Namespace.Wired = inventory.No })(s)
	s.Networks[0].Namespace = inventory.Namespace{Exists: inventory.No}
	process(inventory.Process{PID: 7, MountNS: 1, InNamespace: true})(s)
}

// wanted is a live allocation whose task Nomad calls running. With the task exited, it is stuck.
func wanted(s *scene) {
	servers("run", "running", "running")(s)
	tracked(inventory.Yes)(s)
	listed(s)
}

type cases map[string]struct {
	steps []step
	want  string
}

func (all cases) check(t *testing.T, observe func(*scene, *testing.T) string) {
	t.Helper()
	for name, test := range all {
		t.Run(name, func(t *testing.T) {
			if got := observe(newScene(test.steps...), t); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
