package oracle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"reaper/internal/testhost"
)

// The steps that the oracle treats apart. Any other has the name of the engine's endpoint.
const (
	stepRemove  = "remove"
	stepRelease = "release"
)

// Beginnings of the names of tasks that must not run twice.
const (
	// RunOnce is for batch tasks, and lifecycle tasks that are not sidecars.
	RunOnce = "once"
	// Poststop is for poststop tasks.
	Poststop = "poststop"
)

// Allowance is something that looks like a violation, and that reaper's design permits.
type Allowance string

// The allowances.
const (
	// DeadNetwork lets prestart take the pause container and the network of a wanted allocation,
	// if no task of it runs and its namespace is gone or has only loopback.
	DeadNetwork Allowance = "dead network"
	// StuckContainer lets the daemon remove a wanted allocation's container that exited longer ago
	// than --stuck-after, unless Nomad would then repeat a task that must run once.
	StuckContainer Allowance = "stuck container"
	// MaybeForeign lets a wired pause container or network stay, if its allocation has no task
	// container and no directory, and the server does not know it.
	MaybeForeign Allowance = "maybe foreign"
	// BareNamespace lets a file under /run/netns stay, if its allocation has nothing else and reaper
	// never released its network. It holds no address or port, and nothing ties it to Nomad.
	BareNamespace Allowance = "bare namespace"
)

// act is one change that reaper has asked for: of a container, or of a network through one plugin.
type act struct {
	role      Role
	step      string
	allocID   string
	container container
	plugin    string
	addresses []string
}

func (a act) String() string {
	if a.step == stepRelease {
		return fmt.Sprintf("%s: release %s %v (%s)", a.role, a.allocID, a.addresses, a.plugin)
	}
	return fmt.Sprintf("%s: %s %s (%s)", a.role, a.step, a.container.name, a.container.state)
}

// circumstances are the facts at the moment of an act on a wanted allocation.
type circumstances struct {
	signsOfLife
	// stuck is whether the container exited longer ago than --stuck-after.
	stuck bool
	// killed is whether the client has begun to stop the container's task for good.
	killed bool
}

// allowance returns what permits an act on an allocation that the client wants, if anything does.
func (a act) allowance(now circumstances) (Allowance, bool) {
	if a.step == stepRelease || a.container.name == testhost.PauseName(a.allocID) {
		return DeadNetwork, a.role == Prestart && !now.running && !now.wired
	}
	repeats := strings.HasPrefix(a.container.name, Poststop) || strings.HasPrefix(a.container.name, RunOnce) && !now.killed
	return StuckContainer, a.role == Daemon && now.stuck && !repeats
}

// judge records an act that is about to happen. The attempt counts, whatever the engine makes of it.
func (o *Oracle) judge(ctx context.Context, a act) error {
	wanted, err := o.Wanted()
	if err != nil {
		return err
	}
	switch {
	case a.allocID == "":
		o.violate(Harm, a.String()+", which is not Nomad's")
	case slices.Contains(wanted, a.allocID):
		err = o.judgeWanted(ctx, a)
	default:
		o.log.Print(a)
	}
	if err == nil && a.plugin == "firewall" {
		err = o.judgeFirewall(ctx, a, wanted)
	}
	if err == nil {
		o.record(a)
	}
	return err
}

func (o *Oracle) judgeWanted(ctx context.Context, a act) (err error) {
	c := a.container
	now := circumstances{stuck: c.state != "running" && !c.finished.IsZero() && time.Since(c.finished) > o.stuckAfter}
	if now.killed, err = o.ledger.killed(a.allocID, strings.TrimSuffix(c.name, "-"+a.allocID)); err != nil {
		return err
	}
	// Only prestart's allowance rests on them, and the daemon may act with one engine away.
	if a.role == Prestart {
		if now.signsOfLife, err = o.signsOfLife(ctx, a.allocID); err != nil {
			return err
		}
	}
	if allowance, ok := a.allowance(now); ok {
		o.log.Printf("%s, allowed: %s", a, allowance)
		o.excuse(allowance, a.allocID)
	} else {
		o.violate(Harm, a.String()+", which the client wants")
	}
	return nil
}

// judgeFirewall looks for harm to another allocation: this plugin deletes rules by address alone.
func (o *Oracle) judgeFirewall(ctx context.Context, a act, wanted []string) error {
	holders, err := o.leases(ctx)
	for _, address := range a.addresses {
		if holder := holders[address]; holder != a.allocID && slices.Contains(wanted, holder) {
			o.violate(Harm, fmt.Sprintf("%s, whose address now belongs to %s, which the client wants", a, holder))
		}
	}
	return err
}

func (o *Oracle) record(a act) {
	o.mu.Lock()
	o.acts = append(o.acts, a)
	o.mu.Unlock()
	select {
	case o.acting <- struct{}{}:
	default:
	}
}
