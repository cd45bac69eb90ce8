package policy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/policy"
)

const hosts = 1500

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T comparable](d dice, options ...T) T { return options[d.IntN(len(options))] }

// randomHost is the same host for the same seed. Its facts are random but possible together: a
// running task has a process, and that process bears its allocation's ID.
func randomHost(seed uint64) (*inventory.Snapshot, policy.Rules) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := sample.Snapshot()
	rules := policy.Rules{Grace: time.Minute, StuckAfter: 2 * time.Minute, MaxStops: 100, Prestart: d.oneIn(3)}
	if rules.Prestart {
		s.Agent.Running = pick(d, no, no, no, yes)
	}
	if d.oneIn(4) {
		rules.Keep = []string{pick(d, "shop", "db", "other")}
	}
	if d.oneIn(5) {
		s.Agent.KeepsExited = []inventory.Engine{inventory.Docker}
	}
	if d.oneIn(20) {
		s.Paused = yes
	}
	for n := range 3 {
		addRandomAllocation(d, s, sample.ID(n))
	}
	if d.oneIn(4) {
		s.Containers = append(s.Containers, inventory.Container{ID: "stranger", Name: "stranger", Engine: inventory.Docker, Socket: "docker", State: "running"})
	}
	if d.oneIn(5) {
		rules.MaxStops = d.IntN(3)
	}
	if !rules.Prestart && d.oneIn(6) {
		rules.Force, rules.Only = true, []inventory.AllocID{sample.ID(0), sample.ID(1)}
	}
	daemon := !rules.Prestart && !rules.Force && d.oneIn(3)
	if rules.Stopped = map[string]bool{}; daemon {
		rules.Sightings = map[string]time.Time{}
	}
	for _, c := range s.Containers {
		if daemon && !d.oneIn(3) {
			rules.Sightings[c.ID] = sample.Ago(pick(d, time.Second, time.Hour, time.Hour))
		}
		if c.State.Exited() && d.oneIn(4) {
			rules.Stopped[c.ID] = true
		}
	}
	return s, rules
}

func addRandomAllocation(d dice, s *inventory.Snapshot, id inventory.AllocID) {
	moment := func() time.Time { return sample.Ago(pick(d, time.Second, time.Hour, time.Hour, time.Hour, time.Hour)) }
	a := sample.Allocation(id, pick[inventory.Desired](d, "run", "stop", "evict"),
		pick[inventory.Status](d, "pending", "running", "unknown", "complete", "failed", "lost"), "dead")
	a.JobType, a.Modified = pick(d, "service", "batch"), moment()
	traces := inventory.Traces{Scanned: true, Directory: pick(d, "", "/d")}
	foreign := traces.Directory == "" && d.oneIn(6)

	for i, name := range []string{"web", "db"} {
		a.Tasks[name] = inventory.Task{Driver: "docker", Hook: pick(d, "", "", "prestart", "poststop"), State: pick[inventory.TaskState](d, "pending", "running", "dead", "dead")}
		if d.oneIn(3) {
			continue
		}
		c := sample.Task(id, name, pick(d, inventory.Docker, inventory.Podman), pick[inventory.State](d, "running", "exited", "exited", "created"))
		c.Created, c.KeepLabel = moment(), d.oneIn(8)
		if d.oneIn(8) {
			c.CSIRoots, c.CSIMounted = []string{"/csi/node/x"}, pick(d, yes, no)
		}
		if name == "db" && d.oneIn(3) {
			c.DependsOn = []string{"web@" + inventory.Short(id)}
		}
		if d.oneIn(12) {
			c.AllocBinds = nil
		} else if foreign {
			c.AllocBinds[0] = "/other" + c.AllocBinds[0]
		}
		if c.State.Running() {
			c.MountNS = uint64(10 + i)
			traces.Processes = append(traces.Processes, inventory.Process{MountNS: c.MountNS, InNamespace: !d.oneIn(3)})
		}
		s.Containers = append(s.Containers, c)
	}
	if !d.oneIn(3) {
		c := sample.Pause(id)
		c.Created, c.KeepLabel, c.Namespace.Wired = moment(), d.oneIn(10), pick(d, yes, no)
		if d.oneIn(6) {
			c.State, c.Namespace, c.MountNS = inventory.StateExited, inventory.Namespace{}, 0
		} else {
			traces.Processes = append(traces.Processes, inventory.Process{MountNS: c.MountNS, InNamespace: true})
		}
		s.Containers = append(s.Containers, c)
	}
	if !d.oneIn(3) {
		n := sample.Network(id)
		n.Namespace = pick(d, sample.Wired(), inventory.Namespace{Exists: no})
		switch d.IntN(15) {
		case 0:
			n.MissingPlugins = []string{"bridge"}
		case 1:
			n = inventory.Network{Alloc: id, File: n.File, Damage: "empty"}
		case 2, 3:
			n.HalfMade, n.Created = true, moment()
		}
		s.Networks = append(s.Networks, n)
	}
	if d.oneIn(8) {
		traces.Processes = append(traces.Processes, inventory.Process{MountNS: 99, InNamespace: d.oneIn(2)})
	}

	w := inventory.Witnesses{Servers: pick(d, inventory.Found, inventory.Found, inventory.Gone, inventory.Hidden), Tracked: pick(d, yes, yes, no, no, no, unknown)}
	if w.Servers == inventory.Found {
		w.Allocation = a
	}
	if d.oneIn(2) { // The list may lag, and so hold what the servers have since forgotten.
		s.Listed[id] = a
	}
	s.Witnesses[id], s.Traces[id] = w, traces
}

// removals lists what a plan removes or releases, by container ID or network file.
func removals(s *inventory.Snapshot, rules policy.Rules) []string {
	var keys []string
	for _, a := range policy.Decide(s, rules, s.Taken).Allocations {
		for _, c := range a.Containers {
			if c.Acts() {
				keys = append(keys, c.ID)
			}
		}
		for _, n := range a.Networks {
			if n.Acts() {
				keys = append(keys, n.File)
			}
		}
	}
	return keys
}

func TestEverythingHasExactlyOneDecision(t *testing.T) {
	seen := map[policy.Reason]bool{}
	for seed := range uint64(hosts) {
		s, rules := randomHost(seed)
		rules.Only = nil
		left := map[string]int{}
		for _, c := range s.Containers {
			left[c.ID]++
		}
		for _, n := range s.Networks {
			left[n.File]++
		}
		account := func(key string, d policy.Decision) {
			if left[key]--; d.Action == "" || d.Evidence == "" || d.Reason.Rule().When == "" {
				t.Fatalf("seed %d: %s has the decision %+v", seed, key, d)
			}
			seen[d.Reason] = true
		}
		for _, a := range policy.Decide(s, rules, s.Taken).Allocations {
			for _, c := range a.Containers {
				account(c.ID, c.Decision)
			}
			for _, n := range a.Networks {
				account(n.File, n.Decision)
			}
		}
		for key, count := range left {
			if count != 0 {
				t.Fatalf("seed %d: %s has %d decisions", seed, key, 1-count)
			}
		}
	}
	for _, rule := range policy.Catalogue() {
		if !seen[rule.Reason] {
			t.Errorf("no random host reaches %s, so the properties say nothing of it", rule.Reason)
		}
	}
}

func TestNothingLiveIsRemovedExceptAsStuck(t *testing.T) {
	for seed := range uint64(hosts) {
		s, rules := randomHost(seed)
		for _, a := range policy.Decide(s, rules, s.Taken).Allocations {
			if !s.Listed[a.ID].Live() && !a.Witnesses.Allocation.Live() || a.Work() == 0 {
				continue
			}
			// Before the agent starts, an allocation with nothing running may lose what is useless.
			if rules.Prestart && s.Agent.Running == no && !slices.ContainsFunc(a.Containers, policy.Container.RunningTask) {
				continue
			}
			stuck := slices.DeleteFunc(slices.Clone(a.Containers), func(c policy.Container) bool { return c.Reason != policy.Stuck || !c.State.Exited() })
			if len(stuck) != a.Work() {
				t.Fatalf("seed %d: a live allocation loses something: %+v", seed, a)
			}
		}
	}
}

func TestARunningTaskThatStaysKeepsItsNetwork(t *testing.T) {
	for seed := range uint64(hosts) {
		s, rules := randomHost(seed)
		rules.MaxStops = int(seed % 3)
		stops := 0
		for _, a := range policy.Decide(s, rules, s.Taken).Allocations {
			var stays, cutOff bool
			for _, c := range a.Containers {
				stays = stays || c.RunningTask() && !c.Acts() && c.Identity.Owner == inventory.Ours
				cutOff = cutOff || c.Acts() && c.Identity.Role == inventory.RolePause
				if c.Stops() {
					stops++
				}
			}
			if stays && (cutOff || slices.ContainsFunc(a.Networks, policy.Network.Acts)) {
				t.Fatalf("seed %d: %+v", seed, a)
			}
		}
		if stops > rules.MaxStops {
			t.Fatalf("seed %d: %d stops, with a brake of %d", seed, stops, rules.MaxStops)
		}
	}
}

// losses are the ways in which a snapshot can lack evidence. Each drops it for one allocation, or
// for the whole host, as package observe would.
func losses(id inventory.AllocID) map[string]step {
	each := func(change func(*inventory.Container)) step {
		return func(s *scene) {
			for i := range s.Containers {
				if inventory.Identify(s.Containers[i], nil).Alloc == id {
					change(&s.Containers[i])
				}
			}
		}
	}
	all := map[string]step{
		"the servers' answer": func(s *scene) {
			witnesses(func(w *inventory.Witnesses) { w.Servers, w.Allocation = inventory.NoAnswer, inventory.Allocation{} })(s)
			fail(inventory.SourceNomad)(s)
		},
		"the client's answer":   tracked(unknown),
		"the node's list":       func(s *scene) { s.Listed = nil; fail(inventory.SourceNomad)(s) },
		"the CNI cache":         func(s *scene) { s.Networks = nil; fail(inventory.SourceCNI)(s) },
		"the pause switches":    func(s *scene) { s.Paused = unknown },
		"the agent's process":   func(s *scene) { s.Agent.Running, s.Agent.Started = unknown, time.Time{} },
		"the processes":         traces(func(t *inventory.Traces) { t.Scanned, t.Processes = false, nil }),
		"the directory":         traces(func(t *inventory.Traces) { t.Directory = "" }),
		"the mounts":            each(func(c *inventory.Container) { c.CSIMounted = unknown }),
		"containers' processes": each(func(c *inventory.Container) { c.Namespace, c.MountNS = inventory.Namespace{}, 0 }),
		"networks' namespaces": func(s *scene) {
			for i := range s.Networks {
				s.Networks[i].Namespace = inventory.Namespace{}
			}
		},
	}
	for _, engine := range []inventory.Engine{inventory.Docker, inventory.Podman} {
		all[string(engine)] = func(s *scene) {
			s.Containers = slices.DeleteFunc(s.Containers, func(c inventory.Container) bool { return c.Engine == engine })
			fail(inventory.SourceName(engine))(s)
		}
	}
	for _, name := range []string{"web", "db", "pause"} {
		all["the description of "+name] = each(func(c *inventory.Container) {
			if c.ID == fmt.Sprintf("%s@%s", name, inventory.Short(id)) {
				*c = inventory.Container{ID: c.ID, Name: c.Name, Engine: c.Engine, Socket: c.Socket, State: c.State, Created: c.Created, AllocLabel: c.AllocLabel, KeepLabel: c.KeepLabel}
			}
		})
	}
	return all
}

func TestDroppingEvidenceNeverAddsARemoval(t *testing.T) {
	id := sample.ID(0)
	for name, lose := range losses(id) {
		for seed := range uint64(hosts) {
			s, rules := randomHost(seed)
			rules.MaxStops = 100 // What one allocation no longer spends of the brake, another may.
			if rules.Force && (name == "the client's answer" || name == "the directory") {
				continue // The operator's word stands in for these.
			}
			before := removals(s, rules)
			lose(&scene{Snapshot: s, id: id})
			if added := slices.DeleteFunc(removals(s, rules), func(key string) bool { return slices.Contains(before, key) }); len(added) > 0 {
				t.Errorf("seed %d: without %s, these go as well: %v", seed, name, added)
				break
			}
		}
	}
}
