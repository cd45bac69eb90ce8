package sweep_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/observe"
	"reaper/internal/policy"
	"reaper/internal/sweep"
)

// bench is a host for a pass to act on, and its store. Steps are logged as "stop web@00000001",
// and can be made to fail or to take time by that name.
type bench struct {
	mu     sync.Mutex
	host   *inventory.Snapshot
	steps  []string
	events []string
	fail   string
	takes  map[string]time.Duration
	// deletionTakes is time during which a deletion can be cancelled.
	deletionTakes time.Duration
	// looks counts the snapshots, and asked the allocations that the second looks were about.
	looks, asked int
	// later changes the host before the second look.
	later    func(*inventory.Snapshot)
	timeouts []time.Duration

	waited             bool
	lockErr, ledgerErr error
	busy               map[inventory.AllocID]bool
	ledger             map[string]time.Time
	notes              inventory.Notes
	// notesWritten counts the writes, and unlockedWrites those that were made without the lock.
	notesWritten, unlockedWrites int
	locked, pausedMeanwhile      bool
	fleetPause                   string

	in policy.Inputs
}

func newBench(state inventory.State) *bench {
	b := &bench{host: sample.Snapshot(), takes: map[string]time.Duration{}, busy: map[inventory.AllocID]bool{}}
	b.in.Grace, b.in.MaxStops = time.Minute, 25
	sample.AddOrphan(b.host, sample.ID(1), state)
	return b
}

// emptyBench has every switch on.
func emptyBench() *bench {
	b := newBench(inventory.StateExited)
	b.host, b.in.DeregisterServices = sample.Snapshot(), true
	b.in.StopProcesses, b.in.RemoveSecrets, b.in.RepairNetworks, b.in.RemoveDirsAfter = true, true, true, new(time.Duration(0))
	return b
}

// do takes a step, and has its effect on the host if it succeeds.
func (b *bench) do(step string, effect func()) error {
	b.mu.Lock()
	takes := b.takes[step]
	b.mu.Unlock()
	time.Sleep(takes)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.steps = append(b.steps, step); step == b.fail {
		return errors.New("refused")
	}
	if effect != nil {
		effect()
	}
	return nil
}

func (b *bench) retrace(change func(*inventory.Traces)) func() {
	return func() {
		traces := b.host.Traces[sample.ID(1)]
		change(&traces)
		b.host.Traces[sample.ID(1)] = traces
	}
}

func (b *bench) Stop(_ context.Context, c inventory.Container, _ string, timeout time.Duration) (inventory.Container, error) {
	err := b.do("stop "+c.ID, func() {
		c.State, c.ExitCode, c.Finished, b.timeouts = inventory.StateExited, 143, time.Now(), append(b.timeouts, timeout)
		b.host.Containers[slices.IndexFunc(b.host.Containers, func(known inventory.Container) bool { return known.ID == c.ID })] = c
	})
	return c, err
}

func (b *bench) Remove(_ context.Context, c inventory.Container, _ bool) error {
	return b.do("remove "+c.ID, func() {
		b.host.Containers = slices.DeleteFunc(b.host.Containers, func(known inventory.Container) bool { return known.ID == c.ID })
	})
}

func (b *bench) Release(_ context.Context, n inventory.Network, afterwards func() error) error {
	if err := b.do("release "+n.File, nil); err != nil {
		return err
	}
	return afterwards()
}

func (b *bench) ReleaseRules(context.Context, inventory.AllocID, inventory.RuleSet) error {
	return b.do("release rules", b.retrace(func(t *inventory.Traces) { t.Rules = nil }))
}

func (b *bench) StopTask(context.Context, inventory.AllocID, inventory.ProcessTask, string, time.Duration) error {
	return b.do("stop process", b.retrace(func(t *inventory.Traces) { t.Tasks, t.Helpers = nil, t.Helpers[:1] }))
}

func (b *bench) StopHelper(context.Context, inventory.Helper) error {
	return b.do("stop helper", b.retrace(func(t *inventory.Traces) { t.Helpers = nil }))
}

func (b *bench) RemoveSecrets(context.Context, string, []string) error {
	return b.do("remove secrets", b.retrace(func(t *inventory.Traces) { t.Contents.Secrets = nil }))
}

func (b *bench) RemoveDirectory(ctx context.Context, dir string) (int64, error) {
	select {
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-time.After(b.deletionTakes):
	}
	return 0, b.do("remove directory", func() {
		delete(b.host.Traces, inventory.AllocID(path.Base(dir)))
		b.host.Disk.Used, b.host.Disk.Available = b.host.Disk.Used-1, b.host.Disk.Available+1
	})
}

func (b *bench) Deregister(context.Context, inventory.Registration) error {
	return b.do("deregister", b.retrace(func(t *inventory.Traces) { t.Registrations = nil }))
}

func (b *bench) SaveDirectory(string, string) error { return b.do("save", nil) }

func (b *bench) RemoveNamespace(id inventory.AllocID, audited func(string, func() error) error) error {
	if b.host.Traces[id].BareNamespace.Exists != inventory.Unknown {
		return audited(id.NamespaceFile(), func() error { return b.do("unmount", nil) })
	}
	return b.do("unmount", nil)
}

func (b *bench) Repair(context.Context, inventory.Mend) error {
	return b.do("repair", func() {
		b.host.Networks = slices.Clone(b.host.Networks)
		b.host.Networks[0].RepairBegun, b.host.Networks[0].Path = true, inventory.Path{Read: true}
	})
}

func (b *bench) UndoRepair(context.Context, inventory.Network) (bool, error) {
	return true, b.do("undo", nil)
}

func (b *bench) ReleaseUnleased(context.Context, string, ...string) error {
	return b.do("release address", func() { b.host.Firewall.Unleased = nil })
}

func (b *bench) FinishRepair(inventory.Network) error { return b.do("finish", nil) }
func (b *bench) Tidy() error                          { return nil }

func (b *bench) Lock(context.Context) (func(), bool, error) {
	_ = b.do("lock", func() { b.locked = true })
	return func() { _ = b.do("unlock", func() { b.locked = false }) }, b.waited, b.lockErr
}

func (b *bench) Claim(id inventory.AllocID) (func(), error) {
	mark := func(busy bool) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.busy[id] = busy; !busy {
			delete(b.busy, id)
		}
	}
	mark(true)
	return func() { mark(false) }, nil
}

func (b *bench) Busy() map[inventory.AllocID]bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.busy)
}

func (b *bench) Charged(time.Time) (map[string]time.Time, error) { return b.ledger, b.ledgerErr }

func (b *bench) SaveCharged(stops map[string]time.Time) error {
	return b.do("charge", func() { b.ledger = stops })
}
func (b *bench) Notes() (inventory.Notes, error) { return b.notes, nil }

func (b *bench) UpdateNotes(change func(inventory.Notes) inventory.Notes) error {
	if b.notesWritten++; !b.locked {
		b.unlockedWrites++
	}
	b.notes.Allocations = maps.Clone(b.notes.Allocations)
	b.notes = change(b.notes)
	return nil
}

func (b *bench) FleetPause() string { return b.fleetPause }

func (b *bench) NoteFleetPause(paused bool) error {
	b.fleetPause = map[bool]string{true: "fleet-paused"}[paused]
	return nil
}

func (b *bench) paused(context.Context, string, bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pausedMeanwhile
}

func (b *bench) observe(_ context.Context, request observe.Request) *inventory.Snapshot {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.looks++; b.looks == 2 && b.later != nil && request.Fresh {
		b.later(b.host)
	}
	b.asked += len(request.Inputs.Only)
	s := *b.host
	s.Taken, s.Containers, s.Witnesses, s.Traces = time.Now(), slices.Clone(s.Containers), maps.Clone(s.Witnesses), maps.Clone(s.Traces)
	return &s
}

func (b *bench) pass() sweep.Pass {
	return sweep.Pass{
		Observe: b.observe, Request: observe.Request{Inputs: b.in}, Paused: b.paused, Store: b, StopTimeout: 24 * time.Hour,
		Disk: func(string) (inventory.Disk, error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			return b.host.Disk, nil
		},
		Changers: sweep.Changers{
			Engines: map[string]sweep.Engine{"docker": b, "podman": b}, Networks: b, Directories: b, Registry: b,
			Processes: func(inventory.Agent) sweep.Processes { return b },
		},
		Record: func(step sweep.Step) {
			b.mu.Lock()
			defer b.mu.Unlock()
			c, _ := step.Item.Subject.(policy.Container)
			b.events = append(b.events, fmt.Sprint(step.Action, " ", step.Done, " ", len(b.steps), " ", c.ExitCode))
		},
	}
}

func (b *bench) run(ctx context.Context) sweep.Result { return b.pass().Finish(ctx) }

// story gives the steps, the outcomes and the number of problems, without the first allocation's ID.
func (b *bench) story(r sweep.Result) string {
	var outcomes []string
	for _, a := range r.Accounts() {
		for _, e := range a.Entries {
			if name, _, _ := strings.Cut(e.Key, " "); e.Status != "" {
				outcomes = append(outcomes, name+"="+string(e.Status))
			}
		}
	}
	slices.Sort(outcomes)
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.ReplaceAll(fmt.Sprintf("%s | %s | %d", strings.Join(b.steps, ", "), strings.Join(outcomes, " "), len(r.Problems())), "@00000001", "")
}
