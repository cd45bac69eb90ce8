package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

// StopTask stops a task as its driver would: it asks the task to end, and after it has, or after
// timeout, sends SIGKILL to all that is left. Then it ends the executor and removes the cgroup.
// An empty signal is SIGINT, as for Nomad's own process drivers.
//
// It acts on a fresh look of its own. task only says which task is meant, and as what it was judged.
func (p Processes) StopTask(ctx context.Context, id inventory.AllocID, task inventory.ProcessTask, signal string, timeout time.Duration) error {
	first := unix.SignalNum(strings.ToUpper(cmp.Or(signal, "SIGINT")))
	if first == 0 {
		return fmt.Errorf("the job's kill_signal %q is not a signal of this host; stop the task by hand", signal)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	now, helpers, err := p.confirmTask(id, task)
	if err != nil {
		return err
	}
	s := newTaskStop(p.Scope, id, now)
	defer s.close()
	if len(now.Members) > 0 {
		if err := s.ask(ctx, first, timeout); err != nil {
			return err
		}
		if err := s.killAll(ctx); err != nil {
			return err
		}
	}
	// Before Nomad 1.7 the executor is in the cgroup, where it may be frozen.
	if err := s.cgroup.thaw(); err != nil {
		return err
	}
	for _, helper := range helpers {
		if helper.Program == inventory.Executor && helper.Task == task.Name {
			if err := p.stopHelper(ctx, helper, unix.SIGKILL); err != nil && !errors.Is(err, inventory.ErrGone) {
				return err
			}
		}
	}
	return s.cgroup.remove(ctx)
}

// confirmTask proves the task anew, and returns it as it is now, with its allocation's helpers.
func (p Processes) confirmTask(id inventory.AllocID, judged inventory.ProcessTask) (now inventory.ProcessTask, helpers []inventory.Helper, err error) {
	if p.Scope.Skip != nil && p.Scope.Skip(id) {
		return now, nil, errors.New("its allocation is live")
	}
	scope := p.Scope
	scope.Skip = func(other inventory.AllocID) bool { return other != id }
	found, err := new(host.Scanner).Running(scope)
	if err != nil {
		return now, nil, err
	}
	i := slices.IndexFunc(found.Leftovers[id].Tasks, func(t inventory.ProcessTask) bool { return t.Name == judged.Name })
	if i < 0 {
		for _, member := range judged.Members {
			if runs, err := (host.Host{}).Runs(member.ProcessID); runs || err != nil {
				return now, nil, cmp.Or(err, fmt.Errorf("nothing proves any more that process %d is the task's", member.PID))
			}
		}
		return now, nil, inventory.ErrGone
	}
	now = found.Leftovers[id].Tasks[i]
	newExecutor := now.Executor != inventory.ProcessID{} && now.Executor != judged.Executor
	if newExecutor || len(judged.Members) == 0 && len(now.Members) > 0 {
		return now, nil, errors.New("the task has been started again since it was judged")
	}
	return now, found.Leftovers[id].Helpers, checkProtected(now)
}

func checkProtected(task inventory.ProcessTask) error {
	if task.Protected != "" {
		return fmt.Errorf("the task now includes %s", task.Protected)
	}
	return nil
}

// taskStop is one attempt to stop a task.
type taskStop struct {
	scope  host.Scope
	id     inventory.AllocID
	task   inventory.ProcessTask
	cgroup taskCgroup
	// members has a handle on each member that has been signalled and may still run.
	members map[inventory.ProcessID]pidfd
}

func newTaskStop(scope host.Scope, id inventory.AllocID, task inventory.ProcessTask) *taskStop {
	cgroup := taskCgroup{host.Host{}.Hierarchy(), task.Cgroup}
	return &taskStop{scope: scope, id: id, task: task, cgroup: cgroup, members: map[inventory.ProcessID]pidfd{}}
}

func (s *taskStop) close() {
	for _, member := range s.members {
		member.close()
	}
	clear(s.members)
}

// signalNew signals those of the members that it has no handle on yet.
func (s *taskStop) signalNew(members []inventory.Member, signal unix.Signal) error {
	for _, member := range members {
		if _, ok := s.members[member.ProcessID]; ok {
			continue
		}
		process, err := openProcess(member.ProcessID)
		if err == nil {
			s.members[member.ProcessID] = process
			err = process.signal(signal)
		}
		if err != nil && !errors.Is(err, inventory.ErrGone) {
			return fmt.Errorf("stop process %d: %w", member.PID, err)
		}
	}
	return nil
}

// ask gives the task its chance to end.
func (s *taskStop) ask(ctx context.Context, signal unix.Signal, timeout time.Duration) error {
	defer s.close()
	if err := s.cgroup.thaw(); err != nil {
		return err
	}
	var asked, awaited []inventory.Member
	for _, main := range s.task.Members {
		if !main.Main {
			continue
		}
		manner, err := host.Host{}.MannerOf(main.PID)
		if err == nil && manner.Monitor != nil {
			err = shutDownGuest(ctx, main.ProcessID, manner.Monitor, timeout)
		}
		if err != nil {
			return err
		}
		asked = append(asked, main)
		if manner.Group {
			asked, awaited = append(asked, s.groupOf(main)...), s.task.Members
		}
	}
	// The null signal only takes a handle.
	if err := cmp.Or(s.signalNew(asked, signal), s.signalNew(awaited, 0)); err != nil {
		return err
	}
	_, err := awaitEnd(ctx, timeout, slices.Collect(maps.Values(s.members))...)
	return err
}

// groupOf lists the members in the process group that the leader heads.
func (s *taskStop) groupOf(leader inventory.Member) []inventory.Member {
	return slices.DeleteFunc(slices.Clone(s.task.Members), func(m inventory.Member) bool {
		group, err := unix.Getpgid(m.PID)
		return err != nil || group != leader.PID
	})
}

// killAll returns once the task has no member.
func (s *taskStop) killAll(ctx context.Context) error {
	for deadline := time.Now().Add(killWait); time.Now().Before(deadline); s.close() {
		if err := s.killOnce(ctx, deadline); err != nil || len(s.task.Members) == 0 {
			return err
		}
		if _, err := awaitEnd(ctx, time.Until(deadline), slices.Collect(maps.Values(s.members))...); err != nil {
			return err
		}
	}
	return fmt.Errorf("some of its processes outlived SIGKILL by %s; see whether they wait for a dead disk or mount", killWait)
}

// killOnce brings the members to a halt, so that none can fork out of sight, and then kills them.
// If it fails it lets them run on.
func (s *taskStop) killOnce(ctx context.Context, deadline time.Time) error {
	last := unix.SIGKILL
	err := s.halt(ctx, deadline)
	if err != nil {
		last = unix.SIGCONT
	}
	for _, member := range s.members {
		err = cmp.Or(err, member.signal(last))
	}
	// On cgroup v1 a frozen process does not die until it is thawed.
	return cmp.Or(err, s.cgroup.thaw())
}

func (s *taskStop) halt(ctx context.Context, deadline time.Time) error {
	// The first look comes before the freezer, which would halt a protected process too, even reaper.
	if err := s.look(); err != nil {
		return err
	}
	if err := s.cgroup.freeze(); err != nil {
		return err
	}
	for again := true; again && time.Now().Before(deadline); {
		if err := s.signalNew(s.task.Members, unix.SIGSTOP); err != nil {
			return err
		}
		if err := cmp.Or(ctx.Err(), s.look()); err != nil {
			return err
		}
		again = slices.ContainsFunc(s.task.Members, func(m inventory.Member) bool {
			_, halted := s.members[m.ProcessID]
			return !halted
		})
	}
	return nil
}

func (s *taskStop) look() error {
	now, err := host.Host{}.Follow(s.scope, s.id, s.task)
	if err != nil {
		return err
	}
	s.task = now
	return checkProtected(now)
}
