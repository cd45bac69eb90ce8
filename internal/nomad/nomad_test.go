package nomad_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/nomad"
)

const token = "5ec2e700-0000-0000-0000-000000000000"

type reply struct {
	status        int
	leader, index string
	body          string
}

func (r reply) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("X-Nomad-KnownLeader", r.leader)
	w.Header().Set("X-Nomad-Index", r.index)
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(r.status)
	_, _ = fmt.Fprint(w, r.body)
}

func connect(t *testing.T, address string) *nomad.Client {
	t.Helper()
	client, err := nomad.New(nomad.Config{Address: address, Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func serve(t *testing.T, handler http.Handler) *nomad.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return connect(t, server.URL)
}

func checkError(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), token)) {
		t.Errorf("%s: got error %v, want %q", name, err, want)
	}
}

func TestOnlyTheLeadersExactWordMeansGone(t *testing.T) {
	id := sample.ID(1)
	found := fmt.Sprintf(`{"ID": %q}`, id)
	for name, test := range map[string]struct {
		reply reply
		want  inventory.Answer
		err   string
	}{
		"gone":                      {reply{404, "true", "7", "alloc not found"}, inventory.Gone, ""},
		"found":                     {reply{200, "true", "7", found}, inventory.Found, ""},
		"hidden":                    {reply{500, "", "", `rpc error: Unknown allocation "x"`}, inventory.Hidden, ""},
		"a stopping agent":          {reply{404, "false", "0", "alloc not found"}, inventory.NoAnswer, "not the leader's"},
		"the words without the 404": {reply{500, "true", "7", "alloc not found"}, inventory.NoAnswer, "500 alloc not found"},
		"another server error":      {reply{500, "", "", "No cluster leader"}, inventory.NoAnswer, "500 No cluster leader"},
		"hidden's words in a 404":   {reply{404, "true", "7", "Unknown allocation"}, inventory.NoAnswer, "404 Unknown allocation"},
		"no headers":                {reply{404, "", "", "alloc not found"}, inventory.NoAnswer, "not the leader's"},
		"found with no leader":      {reply{200, "false", "7", found}, inventory.NoAnswer, "not the leader's"},
		"a proxy's 404":             {reply{404, "true", "7", "404 page not found"}, inventory.NoAnswer, "404 404 page"},
		"another allocation":        {reply{200, "true", "7", `{"ID": "x"}`}, inventory.NoAnswer, "another allocation"},
		"a web page":                {reply{200, "true", "7", "<html>"}, inventory.NoAnswer, "Nomad is what listens"},
		"a redirect":                {reply{302, "true", "7", ""}, inventory.NoAnswer, "302"},
		"an echo of the token":      {reply{403, "", "", "bad token " + token}, inventory.NoAnswer, "403 bad token [token]"},
	} {
		got, _, err := serve(t, test.reply).Lookup(t.Context(), id)
		if checkError(t, name, err, test.err); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAForgottenAllocationHasNoRegistrations(t *testing.T) {
	for name, test := range map[string]struct {
		reply reply
		err   string
	}{
		"forgotten":        {reply{404, "true", "7", "allocation not found"}, ""},
		"a stopping agent": {reply{404, "false", "0", "allocation not found"}, "not the leader's"},
		"a proxy's 404":    {reply{404, "true", "7", "404 page not found"}, "404 404 page"},
	} {
		_, err := serve(t, test.reply).Registrations(t.Context(), sample.ID(1), "default", nil)
		checkError(t, name, err, test.err)
	}
}

func TestAnEmptyListCountsOnlyFromTheLeader(t *testing.T) {
	for name, test := range map[string]struct {
		reply reply
		err   string
	}{
		"empty":            {reply{200, "true", "1", "[]"}, ""},
		"a stopping agent": {reply{200, "false", "0", "[]"}, "not the leader's"},
		"no leader":        {reply{200, "false", "5", "[]"}, "not the leader's"},
		"index 0":          {reply{200, "true", "0", "[]"}, "not the leader's"},
		"cut short":        {reply{200, "true", "1", `[{"ID": "a"}`}, "read the reply"},
		"not a list":       {reply{200, "true", "1", "{}"}, "not a list"},
	} {
		list, err := serve(t, test.reply).NodeAllocations(t.Context(), sample.NodeID)
		if checkError(t, name, err, test.err); (list != nil) != (err == nil) {
			t.Errorf("%s: got the list %v with the error %v", name, list, err)
		}
	}
}

func TestConfirmNode(t *testing.T) {
	node := func(version string) string {
		return fmt.Sprintf(`{"ID": %q, "Attributes": {"nomad.version": %q}}`, sample.NodeID, version)
	}
	for name, test := range map[string]struct {
		reply reply
		err   string
	}{
		"1.5":              {reply{200, "true", "1", node("1.5.0-beta.1")}, ""},
		"2.0":              {reply{200, "true", "1", node("2.0.5+ent")}, ""},
		"1.4":              {reply{200, "true", "1", node("1.4.14")}, "Nomad 1.4.14 is too old; reaper needs 1.5"},
		"another cluster":  {reply{404, "true", "1", "node not found"}, "do not know node 99999999"},
		"a stopping agent": {reply{404, "false", "0", "node not found"}, "not the leader's"},
	} {
		_, err := serve(t, test.reply).ConfirmNode(t.Context(), sample.NodeID)
		checkError(t, name, err, test.err)
	}
}

func TestLookupKeepsNothingOfTheJobsSpecification(t *testing.T) {
	id := sample.ID(1)
	_, got, err := serve(t, reply{200, "true", "7", fmt.Sprintf(`{
		"ID": %q, "NodeID": "n", "Namespace": "prod", "JobID": "shop", "TaskGroup": "b", "ModifyTime": 1000000000,
		"DesiredStatus": "run", "ClientStatus": "running", "SignedIdentities": {"web": "secret"},
		"Name": "shop.b[0]", "CreateIndex": 12, "PreviousAllocation": %q,
		"AllocatedResources": {
			"Shared": {"Ports": [{"Value": 8080, "To": 80}], "Networks": [{"ReservedPorts": [{"Value": 8080}], "DynamicPorts": [{"Value": 20001}]}]},
			"Tasks": {"web": {"Networks": [{"ReservedPorts": [{"Value": 53}]}]}}},
		"TaskStates": {"web": {"State": "running", "StartedAt": "2000-01-01T00:00:00Z", "FinishedAt": null, "Events": [{"Type": "Killing"}]}},
		"Job": {"Name": "Shop", "Type": "service", "TaskGroups": [
			{"Name": "a", "Tasks": [{"Name": "other"}]},
			{"Name": "b", "ShutdownDelay": 2000000000, "EphemeralDisk": {"Migrate": true}, "Networks": [{"Mode": "cni/x"}], "Tasks": [
				{"Name": "web", "Driver": "docker", "Lifecycle": null, "KillSignal": "SIGHUP", "KillTimeout": 1000000000, "Env": {"PASSWORD": "secret"},
					"Templates": [{"DestPath": "${NOMAD_TASK_DIR}/a", "EmbeddedTmpl": "secret"}, {"DestPath": "../alloc/data/b"}]},
				{"Name": "flush", "Driver": "exec", "ShutdownDelay": 1000000000, "Lifecycle": {"Hook": "poststop"}}]}]}}`, id, sample.ID(2))}).Lookup(t.Context(), id)
	want := inventory.Allocation{
		ID: id, NodeID: "n", Job: inventory.Job{ID: "shop", Name: "Shop", Namespace: "prod"}, JobType: "service",
		Desired: "run", Status: "running", Attached: true, Modified: time.Unix(1, 0),
		Name: "shop.b[0]", CreateIndex: 12, Previous: sample.ID(2), KeepsDisk: true, Migrates: true, Ports: []int{53, 8080, 20001},
		// A task with no state yet is there too, so that "every task is dead" cannot overlook it.
		Tasks: map[string]inventory.Task{"flush": {Driver: "exec", Hook: "poststop", ShutdownDelay: 3 * time.Second}, "web": {
			Driver: "docker", State: "running", Started: sample.Now(), Killing: true, KillSignal: "SIGHUP", KillTimeout: time.Second,
			Templates: []string{"web/local/a", "alloc/data/b"}, ShutdownDelay: 2 * time.Second,
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestOnlyTheUnstartedTasksOfARefusedAllocationCountAsDead(t *testing.T) {
	const refusal, started = "Unable to add allocation due to error: driver not found", `"2000-01-01T00:00:00Z"`
	unknown := reply{404, "", "", `Unknown allocation "x"`}
	for name, test := range map[string]struct {
		status, description, startedAt string
		client                         reply
		want                           inventory.TaskState
	}{
		"refused":                  {"failed", refusal, "null", unknown, inventory.TaskDead},
		"refused, but it may run":  {"failed", refusal, started, unknown, inventory.TaskPending},
		"failed, with more to run": {"failed", "Failed tasks", "null", unknown, inventory.TaskPending},
		"taken on after all":       {"pending", refusal, "null", unknown, inventory.TaskPending},
		"being set up after all":   {"failed", refusal, "null", reply{200, "", "", "{}"}, inventory.TaskPending},
		"with the client away":     {"failed", refusal, "null", reply{404, "", "", "No path to node"}, inventory.TaskPending},
		"hidden from the token":    {"failed", refusal, "null", reply{500, "", "", "Unknown allocation"}, inventory.TaskPending},
	} {
		id, agent := sample.ID(1), http.NewServeMux()
		agent.Handle("/v1/client/allocation/"+string(id)+"/stats", test.client)
		agent.Handle("/v1/allocation/"+string(id), reply{200, "true", "7", fmt.Sprintf(
			`{"ID": %q, "ClientStatus": %q, "ClientDescription": %q, "TaskStates": {"web": {"State": "pending", "StartedAt": %s}}}`,
			id, test.status, test.description, test.startedAt)})
		_, got, err := serve(t, agent).Lookup(t.Context(), id)
		if state := got.Tasks["web"].State; state != test.want || err != nil {
			t.Errorf("%s: the task is %q, want %q (%v)", name, state, test.want, err)
		}
	}
}

func TestRequestsAreNeverStaleOrForAnotherRegion(t *testing.T) {
	t.Setenv("NOMAD_REGION", "elsewhere")
	t.Setenv("NOMAD_NAMESPACE", "other")
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	var requests []string
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests = append(requests, r.Header.Get("X-Nomad-Token")+" "+r.URL.String())
		reply{200, "true", "9", "[]"}.ServeHTTP(w, r)
	}))
	_ = server.Listener.Close()
	server.Listener = listener
	server.Start()
	client := connect(t, "unix://"+socket)
	_, _ = client.AwaitAllocations(t.Context(), "n", 8, time.Minute)
	_, _, _ = client.Lookup(t.Context(), "a")
	_, _ = client.PauseVariable(t.Context())
	server.Close()
	if diff := cmp.Diff([]string{token + " /v1/node/n/allocations?index=8&wait=60000ms", token + " /v1/allocation/a", token + " /v1/var/reaper/paused?namespace=default"}, requests); diff != "" {
		t.Error(diff)
	}
}

func TestPauseVariable(t *testing.T) {
	items := func(items string) string { return `{"Path": "reaper/paused", "Items": {` + items + `}}` }
	for name, test := range map[string]struct {
		reply reply
		want  inventory.Fact
		err   string
	}{
		"set":              {reply{200, "true", "7", items(`"why": "an upgrade"`)}, inventory.Yes, ""},
		"without items":    {reply{200, "true", "7", items(``)}, inventory.Yes, ""},
		"one item is a no": {reply{200, "true", "7", items(`"paused": "false", "by": "ops"`)}, inventory.Yes, ""},
		"every item is":    {reply{200, "true", "7", items(`"paused": "False", "really": "0"`)}, inventory.No, ""},
		"absent":           {reply{404, "true", "1", "variable not found"}, inventory.No, ""},
		"out of reach":     {reply{403, "", "", "Permission denied"}, inventory.Unknown, ""},
		"a stopping agent": {reply{404, "false", "0", "variable not found"}, inventory.Unknown, "not the leader's"},
		"a proxy's 404":    {reply{404, "true", "7", "404 page not found"}, inventory.Unknown, "404 404 page"},
		"no leader":        {reply{500, "", "", "No cluster leader"}, inventory.Unknown, "500 No cluster leader"},
		"something else":   {reply{200, "true", "7", "{}"}, inventory.Unknown, "not that variable"},
		"a damaged item":   {reply{200, "true", "7", items(`"` + token + `": 1`)}, inventory.Unknown, "not that variable"},
	} {
		got, err := serve(t, test.reply).PauseVariable(t.Context())
		if checkError(t, name, err, test.err); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
