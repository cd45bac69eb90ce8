package nomad_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestAScanReturnsOnlyThisHostsRowsHoweverManyItAsksFor(t *testing.T) {
	for count, wantFilter := range map[int]bool{1: true, 100: false} {
		client := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Nomad-KnownLeader", "true")
			if r.URL.Path == "/v1/services" {
				_, _ = fmt.Fprint(w, `[{"Namespace": "default", "Services": [{"ServiceName": "web"}]}]`)
				return
			}
			if filter := r.URL.Query().Get("filter"); (filter != "") != wantFilter {
				t.Errorf("for %d allocations the filter is %q", count, filter)
			}
			_, _ = fmt.Fprintf(w, `[{"ID": "a", "NodeID": "unseen", "AllocID": %q}, {"ID": "b", "NodeID": "own", "AllocID": %q},
				{"ID": "c", "NodeID": "other", "AllocID": %q}]`, sample.ID(1), sample.ID(201), sample.ID(202))
		}))
		var allocs []inventory.AllocID
		for n := range count {
			allocs = append(allocs, sample.ID(n+1))
		}
		rows, err := client.HostRegistrations(t.Context(), []string{"own"}, allocs)
		if err != nil || len(rows) != 2 || rows[0].ID != "a" || rows[1].ID != "b" {
			t.Errorf("for %d allocations: %+v, %v", count, rows, err)
		}
	}
}

func TestANamesakeHasTheNameDatacenterAndAddressOfTheNode(t *testing.T) {
	type node struct{ ID, Name, Datacenter, Address, HTTPAddr string }
	nodes := []node{
		{"old", "web1", "dc1", "192.0.2.1", "192.0.2.1:4646"},
		{"own", "web1", "dc1", "192.0.2.1", "192.0.2.1:4646"},
		{"second-client", "web1", "dc1", "192.0.2.1", "192.0.2.1:5656"},
		{"other-name", "web2", "dc1", "192.0.2.1", "192.0.2.1:4646"},
		{"other-datacenter", "web1", "dc2", "192.0.2.1", "192.0.2.1:4646"},
		{"other-address", "web1", "dc1", "192.0.2.2", "192.0.2.2:4646"},
		{"just-collected", "web1", "dc1", "192.0.2.1", "192.0.2.1:4646"},
	}
	client := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Nomad-KnownLeader", "true")
		switch id := path.Base(r.URL.Path); id {
		case "nodes":
			_ = json.NewEncoder(w).Encode(nodes)
		case "just-collected":
			http.Error(w, "node not found", http.StatusNotFound)
		default:
			_ = json.NewEncoder(w).Encode(nodes[slices.IndexFunc(nodes, func(n node) bool { return n.ID == id })])
		}
	}))
	if ids, err := client.Namesakes(t.Context(), "own"); err != nil || !slices.Equal(ids, []string{"old"}) {
		t.Error(ids, err)
	}
	if ids, err := client.Namesakes(t.Context(), "unlisted"); err == nil {
		t.Error("a list without this node gave", ids)
	}
}
