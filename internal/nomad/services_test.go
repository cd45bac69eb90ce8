package nomad_test

import (
	"fmt"
	"net/http"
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
