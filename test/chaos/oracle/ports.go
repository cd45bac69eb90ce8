package oracle

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
)

// This file calls the host's ports from the neighbour, as a service's users do.

// Service is the name of every native service.
const Service = "web"

const listenerPrefix = "web"

// Listener names a task that answers HTTP on a port of the host with its allocation's ID.
func Listener(port int) string { return listenerPrefix + strconv.Itoa(port) }

// portOf is the reverse of Listener.
func portOf(task string) (int, bool) {
	digits, named := strings.CutPrefix(task, listenerPrefix)
	port, err := strconv.Atoi(digits)
	return port, named && err == nil
}

// callListeners calls the port of every wanted allocation. The state must have the leftovers already.
func (o *Oracle) callListeners(ctx context.Context, state *calm) error {
	ports, err := o.ledger.ports()
	if err != nil {
		return err
	}
	for id, port := range ports {
		if slices.Contains(state.dying, id) {
			continue
		}
		page, failure := o.host.Get(ctx, testhost.Neighbour, port)
		if page == id {
			if failure = o.callOverUDP(ctx, id, port); failure == nil {
				state.answered++
				continue
			}
		}
		facts, err := o.silenceOf(ctx, id, port, state)
		if err == nil && page != id && ports[page] == port {
			facts.unstopped, err = o.firstStopped(ctx, page, id)
		}
		if err != nil {
			return err
		}
		allowance, named := facts.allowance()
		detail := fmt.Sprintf("does not answer on port %d: the page is %q, and the error %v", port, page, failure)
		state.troubles = append(state.troubles, trouble{Unreachable, id, detail, allowance, named})
	}
	return nil
}

func (o *Oracle) silenceOf(ctx context.Context, id string, port int, state *calm) (silence, error) {
	told, err := o.ledger.life(id)
	if err != nil {
		return silence{}, err
	}
	facts := silence{allocID: id, waiting: told.waiting}
	for _, t := range state.troubles {
		if !t.isCopy() || !state.has(t.allocID, aRule, aTask) {
			continue
		}
		old, err := o.lookUp(ctx, t.allocID)
		if err != nil {
			return facts, err
		}
		if live(old) && slices.ContainsFunc(old.AllocatedResources.Shared.Ports, func(p api.PortMapping) bool { return p.Value == port }) {
			facts.copy = old.ID
		}
	}
	facts.split, err = o.splitNetwork(ctx, id)
	return facts, err
}

// row is a registration in Nomad's catalogue of services.
type row struct {
	allocID string
	port    int
}

// deadAddresses finds the rows of unwanted allocations that do not answer. A wanted one's port is called anyway.
func (o *Oracle) deadAddresses(ctx context.Context, state *calm) (err error) {
	if state.rows, err = o.rows(ctx); err != nil {
		return err
	}
	wanted, err := o.Wanted()
	for _, r := range state.rows {
		if slices.Contains(wanted, r.allocID) {
			continue
		}
		if page, _ := o.host.Get(ctx, testhost.Neighbour, r.port); page != r.allocID {
			detail := fmt.Sprint("is registered at the dead port ", r.port)
			state.troubles = append(state.troubles, trouble{Unreachable, r.allocID, detail, StaleRow, r.allocID})
		}
	}
	return err
}
