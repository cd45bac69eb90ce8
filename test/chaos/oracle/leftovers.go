package oracle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// thing is something on the host that belongs to an allocation.
type thing struct {
	allocID, what string
	task          bool // whether it is a task's container
}

// AwaitClean waits until all that is on the host belongs to allocations that the client wants.
// Whatever else is there when patience runs out is a violation, once.
func (o *Oracle) AwaitClean(ctx context.Context, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		late := time.Now().After(deadline)
		left, err := o.leftovers(ctx)
		if err != nil && (late || ctx.Err() != nil) {
			return fmt.Errorf("look for leftovers: %w", err)
		}
		if err == nil && (late || len(left) == 0) {
			o.reportLeftovers(left)
			return nil
		}
	}
}

func (o *Oracle) reportLeftovers(left map[string][]thing) {
	for id, things := range left {
		var names []string
		for _, t := range things {
			names = append(names, t.what)
		}
		o.violate(Leftover, id+" still has "+strings.Join(names, "; "))
		o.mu.Lock()
		o.reported[id] = true
		o.mu.Unlock()
	}
}

// leftovers returns what unwanted allocations still have.
func (o *Oracle) leftovers(ctx context.Context) (map[string][]thing, error) {
	things, err := o.things(ctx)
	if err != nil {
		return nil, err
	}
	// Asked second, so that what was made meanwhile is known to be wanted.
	wanted, err := o.Wanted()
	if err != nil {
		return nil, err
	}
	left := map[string][]thing{}
	o.mu.Lock()
	for _, t := range things {
		if t.allocID != "" && !slices.Contains(wanted, t.allocID) && !o.reported[t.allocID] {
			left[t.allocID] = append(left[t.allocID], t)
		}
	}
	o.mu.Unlock()
	for id, things := range left {
		if len(things) == 1 && things[0].what == "/run/netns/"+id && !o.saw(stepRelease, id) {
			o.excuse(BareNamespace, id)
			delete(left, id)
			continue
		}
		foreign, err := o.maybeForeign(ctx, id, things)
		if err != nil {
			return nil, err
		}
		if foreign {
			o.excuse(MaybeForeign, id)
			delete(left, id)
		}
	}
	return left, nil
}

func (o *Oracle) things(ctx context.Context) (things []thing, err error) {
	containers, err := o.host.Containers(ctx)
	if err != nil {
		return nil, err
	}
	for _, c := range containers {
		id := allocIDIn(c.Name)
		things = append(things, thing{id, fmt.Sprintf("%s container %s (%s)", c.Engine, c.Name, c.State), c.Name != testhost.PauseName(id)})
	}
	holders, err := o.leases(ctx)
	if err != nil {
		return nil, err
	}
	for address, id := range holders {
		things = append(things, thing{allocID: id, what: "the lease of " + address})
	}
	files, err := o.host.Shell(ctx, `ls -d /var/lib/cni/results/* /run/netns/* 2>/dev/null || true`)
	if err != nil {
		return nil, err
	}
	for file := range strings.FieldsSeq(files) {
		things = append(things, thing{allocID: allocIDIn(file), what: file})
	}
	rules, err := o.host.Run(ctx, "iptables-save", "-t", "nat")
	for rule := range strings.Lines(rules) {
		switch id := allocIDIn(rule); {
		case strings.HasPrefix(rule, "-A CNI-HOSTPORT-DNAT "):
			things = append(things, thing{allocID: id, what: "a port rule"})
		// Nomad's own teardown can leave these, with no record by which to release them.
		case strings.HasPrefix(rule, "-A POSTROUTING ") && o.saw(stepRelease, id):
			things = append(things, thing{allocID: id, what: "a masquerade rule, after reaper's release"})
		}
	}
	return things, err
}

func (o *Oracle) maybeForeign(ctx context.Context, allocID string, things []thing) (bool, error) {
	if slices.ContainsFunc(things, func(t thing) bool { return t.task }) {
		return false, nil
	}
	if _, err := os.Stat(o.host.DiskPath(path.Join(testhost.AllocDir, allocID))); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	_, err := o.host.Allocation(ctx, allocID)
	if answer, ok := errors.AsType[api.UnexpectedResponseError](err); !ok || answer.StatusCode() != http.StatusNotFound {
		return false, err
	}
	signs, err := o.signsOfLife(ctx, allocID)
	return signs.wired, err
}
