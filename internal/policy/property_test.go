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

const hosts = 3000

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T comparable](d dice, options ...T) T { return options[d.IntN(len(options))] }

// randomHost is the same host for the same seed. Its facts are random but possible together: a
// running task has a process, and that process bears its allocation's ID.
func randomHost(seed uint64) (*inventory.Snapshot, policy.Inputs) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	s := sample.Snapshot()
	inputs := policy.Inputs{Settings: policy.Settings{Grace: time.Minute, StuckAfter: 2 * time.Minute, MaxStops: 100}, Mode: policy.Mode{Prestart: d.oneIn(3)}}
	if inputs.Prestart {
		s.Agent.Running = pick(d, no, no, no, yes)
	}
	if d.oneIn(4) {
		inputs.Keep = []string{pick(d, "shop", "db", "other")}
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
		s.Containers = append(s.Containers, inventory.Container{ID: "stranger", Name: "stranger", Engine: inventory.Docker, Socket: "docker", State: "running", LinksRead: true})
	}
	if d.oneIn(5) {
		inputs.MaxStops = d.IntN(3)
	}
	if !inputs.Prestart && d.oneIn(6) {
		inputs.Force, inputs.Only = true, []inventory.AllocID{sample.ID(0), sample.ID(1)}
	}
	daemon := !inputs.Prestart && !inputs.Force && d.oneIn(3)
	if inputs.Stopped = map[string]bool{}; daemon {
		inputs.Daemon, inputs.Sightings = true, map[string]time.Time{}
	}
	for _, c := range s.Containers {
		if daemon && !d.oneIn(3) {
			inputs.Sightings[c.ID] = sample.Ago(pick(d, time.Second, time.Hour, time.Hour))
		}
		if c.State.Exited() && d.oneIn(4) {
			inputs.Stopped[c.ID] = true
		}
	}
	if seed%2 == 1 {
		addRandomLeftovers(d, s, &inputs)
		addRandomGaps(d, s, &inputs)
	}
	return s, inputs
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
		if last := len(s.Containers) - 1; name == "db" && last >= 0 && s.Containers[last].Engine == c.Engine && d.oneIn(2) {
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
	hasPause := !d.oneIn(3)
	if hasPause {
		c := sample.Pause(id)
		c.Started = sample.Ago(pick(d, time.Second, time.Minute, time.Minute))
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
		if hasPause {
			n.NamespacePath = "/run/docker/netns/" + inventory.Short(id)
		}
		n.Leased, n.RepairBegun = pick(d, yes, yes, no), d.oneIn(10)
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

// addRandomLeftovers adds the kinds of item that are neither containers nor networks, with the
// settings and the history that bear on them.
func addRandomLeftovers(d dice, s *inventory.Snapshot, inputs *policy.Inputs) {
	inputs.StopProcesses, inputs.RemoveSecrets, inputs.RepairNetworks = !d.oneIn(3), !d.oneIn(3), !d.oneIn(3)
	inputs.RemoveDirsAfter = pick(d, nil, new(time.Duration(0)), new(time.Duration(0)), new(time.Hour))
	inputs.Notes.Allocations = map[inventory.AllocID]inventory.Note{
		sample.ID(0): {Idle: inventory.Moment{Date: sample.Ago(pick(d, time.Minute, 2*time.Hour))}, Used: d.oneIn(4)},
		sample.ID(1): {Migrates: true},
	}
	if s.Agent.VolumesInAllocDir = d.oneIn(10); inputs.Prestart && d.oneIn(5) {
		s.Agent.NodeID, inputs.Notes.NodeIDs = "", map[string][]string{sample.AllocDir: {sample.NodeID}}
	}
	inputs.Busy = map[inventory.AllocID]bool{sample.ID(1): d.oneIn(8)}
	inputs.Failures = map[inventory.AllocID]policy.Failure{sample.ID(2): {RetryAt: sample.Ago(pick(d, -time.Minute, time.Minute, time.Minute))}}
	s.Booted = sample.Ago(48 * time.Hour)
	for n := range 3 {
		id := sample.ID(n)
		t := s.Traces[id]
		if slices.ContainsFunc(s.Containers, func(c inventory.Container) bool {
			identity := inventory.Identify(c, s.Agent.AllocDirs)
			return identity.Alloc == id && identity.Owner == inventory.OtherAgent
		}) {
			continue // Another agent's allocation leaves nothing in this one's alloc_dir.
		}
		t.TasksRead, t.UsersRead, t.NamespaceFile = true, true, pick(d, no, no, no, yes)
		t.Contents = inventory.Contents{Real: pick(d, yes, yes, yes, no), Secrets: []string{"/d/web/secrets"}[:d.IntN(2)]}
		t.Contents.LikeAllocation, t.Contents.DataFiles = !d.oneIn(4), []string{"alloc/data/db"}[:d.IntN(4)/3]
		if d.oneIn(3) {
			task := sample.ProcessTask("job", 50)
			task.Protected = pick(d, "", "", "", "the agent")
			t.Tasks = append(t.Tasks, task)
			t.Processes = append(t.Processes, inventory.Process{PID: 50, MountNS: 98, InNamespace: d.oneIn(2)})
			t.Users = append(t.Users, inventory.User{PID: 50, Use: inventory.UsesFIFO, Who: "the task"})
		}
		if d.oneIn(3) {
			t.BareNamespace = inventory.Namespace{Exists: pick(d, yes, no), Inode: 77}
		}
		if d.oneIn(6) {
			t.Tasks = append(t.Tasks, inventory.ProcessTask{Name: "gone", Cgroup: "/nomad/gone", Untied: true})
		}
		if d.oneIn(2) {
			t.Helpers = append(t.Helpers, sample.Helper(inventory.Logmon, 60+n))
		}
		if d.oneIn(3) {
			t.Rules = append(t.Rules, inventory.RuleSet{Network: "nomad", Count: 3, AgentsNetwork: !d.oneIn(5), MissingPlugins: []string{"portmap"}[:pick(d, 0, 0, 1)]})
		}
		if d.oneIn(6) {
			t.Users = append(t.Users, inventory.User{PID: 70, Use: pick(d, inventory.UsesFiles, inventory.UsesSecrets, inventory.UsesFIFO), Who: "a shipper"})
		}
		if d.oneIn(3) {
			t.RegistrationsRead, t.Registrations = true, []inventory.Registration{sample.Registration(id)}
			t.Registrations[0].ID += string(id)
			note := inputs.Notes.Allocations[id]
			note.Services.Declared = true
			inputs.Notes.Allocations[id], inputs.DeregisterServices = note, d.oneIn(2)
		}
		s.Traces[id] = t

		if w := s.Witnesses[id]; w.Servers == inventory.Found && d.oneIn(3) {
			newer := sample.Allocation(sample.ID(10+n), "run", "running", pick[inventory.TaskState](d, "running", "running", "pending"))
			newer.Name, newer.CreateIndex, newer.Previous, newer.KeepsDisk = "shop.web[0]", 2, id, d.oneIn(2)
			newer.Status = pick[inventory.Status](d, "running", "running", "pending")
			w.Allocation.Name, w.Allocation.NodeID, w.NodeReady = newer.Name, "old", pick(d, no, no, yes)
			if d.oneIn(2) {
				w.Allocation.Desired, w.Allocation.Status = "run", "unknown"
			}
			s.Witnesses[id], s.Listed[newer.ID] = w, newer
			s.Containers = append(s.Containers, sample.Task(newer.ID, "web", inventory.Docker, inventory.StateRunning))
			delete(s.Listed, id)
		} else if d.oneIn(4) { // A restart of Docker, which needs too many facts at once to come up by chance.
			s.Listed[id] = sample.Allocation(id, "run", "running", "running")
			s.Witnesses[id] = inventory.Witnesses{Servers: inventory.Found, Allocation: s.Listed[id], Tracked: yes}
		}
	}
}

// addRandomGaps reloads the firewall of some hosts.
func addRandomGaps(d dice, s *inventory.Snapshot, inputs *policy.Inputs) {
	if !d.oneIn(2) {
		return
	}
	if d.oneIn(4) {
		sample.AddUnleased(s, "")
	}
	if d.oneIn(3) {
		inputs.Notes.Firewall.AdminRules = map[string][]string{adminChain: {"-j DROP"}}
	}
	for i := range s.Networks {
		if n := &s.Networks[i]; !n.HalfMade && n.Damage == "" {
			n.HostPorts = []inventory.HostPort{{Protocol: "tcp", Port: d.IntN(3)}}
			part := pick(d, inventory.PartPorts, inventory.PartForward, inventory.PartRouting)
			n.Path = inventory.Path{Read: true, AdminChains: []string{adminChain}, Gaps: []inventory.Gap{{Part: part, What: "gone"}}}
		}
	}
}

// removals lists the keys of the items that a plan acts on.
func removals(s *inventory.Snapshot, inputs policy.Inputs) []string {
	var keys []string
	for _, a := range policy.Decide(s, inputs, s.Taken).Allocations {
		for _, it := range a.Items {
			if it.Acts() {
				keys = append(keys, it.Key)
			}
		}
	}
	return keys
}

func TestEverythingHasExactlyOneDecision(t *testing.T) {
	seen := map[policy.Reason]bool{}
	for seed := range uint64(hosts) {
		s, inputs := randomHost(seed)
		inputs.Only = nil
		left := map[string]int{}
		for _, c := range s.Containers {
			left[c.ID]++
		}
		for _, n := range s.Networks {
			left[n.File]++
		}
		decided := map[string]bool{}
		for _, a := range policy.Decide(s, inputs, s.Taken).Allocations {
			for _, it := range a.Items {
				if decided[it.Key] || it.Action == "" || it.Evidence == "" || it.Reason.Info().When == "" {
					t.Fatalf("seed %d: %s has the decision %+v", seed, it.Key, it.Decision)
				}
				decided[it.Key], seen[it.Reason] = true, true
				delete(left, it.Key)
			}
		}
		if len(left) > 0 {
			t.Fatalf("seed %d: no decision about %v", seed, left)
		}
	}
	for _, rule := range policy.Catalogue() {
		if !seen[rule.Reason] {
			t.Errorf("no random host reaches %s, so the properties say nothing of it", rule.Reason)
		}
	}
}

func TestNothingLiveIsRemovedUnlessStuckOrSuperseded(t *testing.T) {
	for seed := range uint64(hosts) {
		s, inputs := randomHost(seed)
		for _, a := range policy.Decide(s, inputs, s.Taken).Allocations {
			if !s.Listed[a.ID].Live() && !a.Witnesses.Allocation.Live() || a.Work() == 0 {
				continue
			}
			// Before the agent starts, an allocation with nothing running may lose what is useless.
			if inputs.Prestart && s.Agent.Running == no && !slices.ContainsFunc(a.Items, policy.Item.RunningTask) {
				continue
			}
			for _, it := range a.Items {
				c, _ := it.Subject.(policy.Container)
				stuck := it.Reason == policy.Stuck && c.State.Exited()
				superseded := it.Reason == policy.Superseded && a.Record.Status == inventory.StatusUnknown && a.Record.NodeID != sample.NodeID
				if it.Acts() && !stuck && !superseded && it.Kind != policy.KindRepair && it.Kind != policy.KindDisk {
					t.Fatalf("seed %d: a live allocation loses %+v", seed, it)
				}
			}
		}
	}
}

func TestARunningTaskThatStaysKeepsWhatItNeeds(t *testing.T) {
	for seed := range uint64(hosts) {
		s, inputs := randomHost(seed)
		inputs.MaxStops = int(seed % 3)
		stops := 0
		for _, a := range policy.Decide(s, inputs, s.Taken).Allocations {
			var containerStays, taskStays, cutOff, bereft bool
			for _, it := range a.Items {
				c, _ := it.Subject.(policy.Container)
				containerStays = containerStays || c.RunningTask() && !it.Acts() && c.Identity.Owner == inventory.Ours
				taskStays = taskStays || containerStays || it.Kind == policy.KindProcess && it.RunningTask() && !it.Acts()
				cutOff = cutOff || it.Acts() && (c.IsPause() || it.Action == policy.Release)
				bereft = bereft || it.Acts() && slices.Contains([]policy.Kind{policy.KindRegistration, policy.KindHelper, policy.KindSecrets, policy.KindDirectory}, it.Kind)
				if _, charged := inputs.Charged[it.Key]; it.Stops() && !charged {
					stops++
				}
			}
			if containerStays && cutOff || taskStays && bereft {
				t.Fatalf("seed %d: %+v", seed, a)
			}
		}
		if stops > inputs.MaxStops {
			t.Fatalf("seed %d: %d stops, with a brake of %d", seed, stops, inputs.MaxStops)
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
		"the client's answer":      tracked(unknown),
		"the other node's status":  witnesses(func(w *inventory.Witnesses) { w.NodeReady = unknown }),
		"the registrations":        traces(func(t *inventory.Traces) { t.RegistrationsRead, t.Registrations = false, nil }),
		"the node IDs":             inputs(func(in *policy.Inputs) { in.Notes.NodeIDs = nil }),
		"the node's list":          func(s *scene) { s.Listed = nil; fail(inventory.SourceNomad)(s) },
		"the CNI cache":            func(s *scene) { s.Networks = nil; fail(inventory.SourceCNI)(s) },
		"the pause switches":       func(s *scene) { s.Paused = unknown },
		"the agent's process":      func(s *scene) { s.Agent.Running, s.Agent.Started = unknown, time.Time{} },
		"the processes":            traces(func(t *inventory.Traces) { t.Scanned, t.Processes = false, nil }),
		"the files' users":         traces(func(t *inventory.Traces) { t.UsersRead, t.Users = false, nil }),
		"the directory's contents": traces(func(t *inventory.Traces) { t.Contents = inventory.Contents{} }),
		"the namespace files":      traces(func(t *inventory.Traces) { t.NamespaceFile = unknown }),
		"the tasks and helpers": func(s *scene) {
			traces(func(t *inventory.Traces) { t.TasksRead, t.Tasks, t.Helpers = false, nil, nil })(s)
			fail(inventory.SourceHost)(s)
		},
		"the firewall": func(s *scene) {
			traces(func(t *inventory.Traces) { t.Rules = nil })(s)
			s.Firewall = inventory.Firewall{}
			for i := range s.Networks {
				s.Networks[i].Path = inventory.Path{}
			}
			fail(inventory.SourceFirewall)(s)
		},
		"the time of the boot":  func(s *scene) { s.Booted = time.Time{} },
		"the directory":         traces(func(t *inventory.Traces) { t.Directory = "" }),
		"the mounts":            each(func(c *inventory.Container) { c.CSIMounted = unknown }),
		"containers' processes": each(func(c *inventory.Container) { c.Namespace, c.MountNS = inventory.Namespace{}, 0 }),
		"the leases": func(s *scene) {
			for i := range s.Networks {
				s.Networks[i].Leased = unknown
			}
		},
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
	untested := losses(id)
	host := func(seed uint64) (*inventory.Snapshot, policy.Inputs) {
		s, inputs := randomHost(seed)
		inputs.MaxStops = 100 // What one allocation no longer spends of the brake, another may.
		inputs.Only = []inventory.AllocID{id}
		return s, inputs
	}
	for seed := range uint64(hosts) {
		before := removals(host(seed))
		for name, lose := range untested {
			s, inputs := host(seed)
			if inputs.Force && (name == "the client's answer" || name == "the directory") {
				continue // The operator's word stands in for these.
			}
			lose(&scene{Snapshot: s, id: id})
			if added := slices.DeleteFunc(removals(s, inputs), func(key string) bool { return slices.Contains(before, key) }); len(added) > 0 {
				t.Errorf("seed %d: without %s, these go as well: %v", seed, name, added)
				delete(untested, name)
			}
		}
	}
}

func TestAFailedSourceNeverTakesAFindingAway(t *testing.T) {
	id := sample.ID(0)
	for seed := range uint64(hosts / 10) {
		for name, lose := range losses(id) {
			s, inputs := randomHost(seed)
			inputs.Findings = policy.Decide(s, inputs, s.Taken).Findings
			lose(&scene{Snapshot: s, id: id})
			sample.Fail(s, inventory.SourceHost)
			after := policy.Decide(s, inputs, s.Taken).Findings
			for _, old := range inputs.Findings {
				if !slices.ContainsFunc(after, func(f policy.Finding) bool { return f.Code == old.Code && f.Alloc == old.Alloc }) {
					t.Fatalf("seed %d: without %s, %+v ends", seed, name, old)
				}
			}
		}
	}
}
