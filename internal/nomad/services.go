package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/inventory"
)

// registration names the only fields that are decoded. Tags may hold anything.
type registration struct {
	ID, ServiceName, Namespace, NodeID, Address string
	AllocID                                     inventory.AllocID
	Port                                        int
}

type namespaceServices struct {
	Namespace string
	Services  []struct{ ServiceName string }
}

// Registrations lists an allocation's rows in the service catalogue. With no names it asks by the
// allocation's ID, which finds nothing once the servers have forgotten that.
func (c *Client) Registrations(ctx context.Context, id inventory.AllocID, namespace string, names []string) ([]inventory.Registration, error) {
	its := func(r inventory.Registration) bool { return r.Alloc == id }
	if len(names) == 0 {
		return c.rows(ctx, "/v1/allocation/"+string(id)+"/services", api.QueryOptions{Namespace: namespace}, its)
	}
	return c.rowsNamed(ctx, namespace, names, fmt.Sprintf("AllocID == %q", id), its)
}

// maxFilters bounds the alternatives in one filter. With more, the servers are asked for every row.
const maxFilters = 100

// HostRegistrations reads every service, since there is no listing by node, and returns the rows of those nodes and allocations.
func (c *Client) HostRegistrations(ctx context.Context, nodeIDs []string, allocs []inventory.AllocID) (all []inventory.Registration, err error) {
	var catalogue []namespaceServices
	if r, err := c.get(ctx, "/v1/services", api.QueryOptions{Namespace: api.AllNamespacesNamespace}, into(&catalogue)); err != nil || !r.leader {
		return nil, fmt.Errorf("list the services: %w", cmp.Or(err, errNoLeader))
	}
	var filters []string
	for _, id := range nodeIDs {
		filters = append(filters, fmt.Sprintf("NodeID == %q", id))
	}
	for _, id := range allocs {
		filters = append(filters, fmt.Sprintf("AllocID == %q", id))
	}
	if len(filters) > maxFilters {
		filters = nil
	}
	theirs := func(r inventory.Registration) bool {
		return slices.Contains(nodeIDs, r.NodeID) || slices.Contains(allocs, r.Alloc)
	}
	for _, namespace := range catalogue {
		var names []string
		for _, service := range namespace.Services {
			names = append(names, service.ServiceName)
		}
		rows, err := c.rowsNamed(ctx, namespace.Namespace, names, strings.Join(filters, " or "), theirs)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

// rowsNamed has the servers apply the filter, which spares the network, and checks each row with wanted all the same.
func (c *Client) rowsNamed(ctx context.Context, namespace string, names []string, filter string, wanted func(inventory.Registration) bool) (all []inventory.Registration, err error) {
	for _, name := range names {
		rows, err := c.rows(ctx, "/v1/service/"+url.PathEscape(name), api.QueryOptions{Namespace: namespace, Filter: filter}, wanted)
		if err != nil {
			return nil, err
		}
		all = append(all, rows...)
	}
	return all, nil
}

func (c *Client) rows(ctx context.Context, path string, query api.QueryOptions, wanted func(inventory.Registration) bool) (rows []inventory.Registration, err error) {
	var listed []registration
	switch r, err := c.get(ctx, path, query, into(&listed)); {
	// This endpoint words its 404 differently from the allocation's own.
	case err != nil && (r.status != http.StatusNotFound || r.refusal != "allocation not found" && r.refusal != "alloc not found"):
		return nil, fmt.Errorf("read service registrations: %w", err)
	case !r.leader:
		return nil, errNoLeader
	}
	for _, r := range listed {
		row := inventory.Registration{ID: r.ID, Service: r.ServiceName, Namespace: r.Namespace, Alloc: r.AllocID, NodeID: r.NodeID, Address: r.Address, Port: r.Port}
		if _, ok := inventory.ParseAllocID(string(row.Alloc)); ok && wanted(row) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// Deregister deletes one row. It is the only request that is not a GET.
func (c *Client) Deregister(ctx context.Context, row inventory.Registration) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	options := api.WriteOptions{Namespace: row.Namespace}
	_, err := c.deregister(row.Service, row.ID, options.WithContext(ctx))
	switch refused, ok := errors.AsType[api.UnexpectedResponseError](err); {
	case err == nil:
		return nil
	case !ok:
		return unreachable(err)
	case strings.Contains(refused.Body(), "service registration not found"):
		return inventory.ErrGone
	case refused.StatusCode() == http.StatusForbidden:
		return errors.New("the token may not delete service registrations; add the policy reaper-deregister.policy.hcl to it, or turn --deregister-services off")
	default:
		return c.refusal(reply{status: refused.StatusCode(), refusal: refused.Body()})
	}
}
