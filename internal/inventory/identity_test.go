package inventory_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func TestIdentify(t *testing.T) {
	id, other := sample.ID(0xa1), sample.ID(2)
	docker := sample.Task(id, "web", inventory.Docker, inventory.StateExited)
	podman := sample.Task(id, "web", inventory.Podman, inventory.StateExited)
	pause := sample.Pause(id)
	type c = inventory.Container
	bind := func(source string) func(*c) { return func(c *c) { c.AllocBinds = []string{source} } }
	for name, test := range map[string]struct {
		from   c
		change func(*c)
		want   inventory.Ownership
	}{
		"Docker task":                    {docker, func(*c) {}, inventory.Ours},
		"Podman task with no label":      {podman, func(*c) {}, inventory.Ours},
		"Podman task with a label":       {podman, func(c *c) { c.AllocLabel = string(id) }, inventory.Ours},
		"pause":                          {pause, func(*c) {}, inventory.Ours},
		"pause from before Nomad 1.5":    {pause, func(c *c) { c.AllocLabel = "" }, inventory.Ours},
		"bind by the resolved path":      {docker, bind("/data/alloc/" + string(id) + "/alloc"), inventory.Ours},
		"task named after a UUID":        {docker, func(c *c) { c.Name = string(other) + "-" + string(id) }, inventory.Ours},
		"task named nomad_init":          {docker, func(c *c) { c.Name = "nomad_init-" + string(id) }, inventory.Ours},
		"not inspected":                  {docker, func(c *c) { c.Inspected = false }, inventory.Presumed},
		"Docker task with no label":      {docker, func(c *c) { c.AllocLabel = "" }, inventory.Mismatch},
		"label of another allocation":    {podman, func(c *c) { c.AllocLabel = string(other) }, inventory.Mismatch},
		"committed image":                {docker, func(c *c) { c.Name = "debug" }, inventory.Mismatch},
		"no bind":                        {docker, func(c *c) { c.AllocBinds = nil }, inventory.Mismatch},
		"bind of another allocation":     {podman, bind(sample.AllocDir + "/" + string(other) + "/alloc"), inventory.Mismatch},
		"bind of the task's directory":   {podman, bind(sample.AllocDir + "/" + string(id)), inventory.Mismatch},
		"pause with a network":           {pause, func(c *c) { c.NetworkMode = "bridge" }, inventory.Mismatch},
		"pause with another's label":     {pause, func(c *c) { c.AllocLabel = string(other) }, inventory.Mismatch},
		"pause with a longer name":       {pause, func(c *c) { c.Name = "my_" + c.Name }, inventory.Mismatch},
		"another agent's directory":      {docker, bind("/srv/alloc/" + string(id) + "/alloc"), inventory.OtherAgent},
		"a directory below this agent's": {docker, bind(sample.AllocDir + "/x/" + string(id) + "/alloc"), inventory.OtherAgent},
		"no task name":                   {podman, func(c *c) { c.Name = "-" + string(id) }, inventory.NotNomad},
		"upper-case ID":                  {podman, func(c *c) { c.Name = strings.ToUpper(c.Name) }, inventory.NotNomad},
		"anything else":                  {podman, func(c *c) { c.Name = "postgres" }, inventory.NotNomad},
	} {
		test.change(&test.from)
		if got := inventory.Identify(test.from, []string{sample.AllocDir, "/data/alloc"}); got.Owner != test.want || got.Evidence == "" {
			t.Errorf("%s: got %+v, want %s", name, got, test.want)
		}
	}
}

func TestContainerKeepsOnlyWhatItIsJudgedBy(t *testing.T) {
	bind := sample.AllocDir + "/" + string(sample.ID(1)) + "/alloc"
	var got inventory.Container
	got.ReadLabels(map[string]string{"password": "secret", "reaper.keep": "True", inventory.AllocLabel: "x"})
	got.ReadEnv([]string{"NOMAD_TOKEN=secret", "NOMAD_JOB_NAME=a=b", "NOMAD_JOB_ID=a", "NOMAD_NAMESPACE=prod"})
	got.ReadMount("bind", "", "/home/secret")
	got.ReadMount("bind", "", bind)
	got.ReadMount("bind", "", "/opt/nomad/client/csi/node/ebs")
	got.ReadMount("bind", "", "/opt/csi/node/conf")
	got.ReadMount("bind", "", "/opt/nomad/client/csi/node/ebs/per-alloc/a/v/rw")
	got.ReadMount("volume", "data", bind)
	got.ReadNamespaceModes("container:abc", "host", "container:abc")
	want := inventory.Container{
		AllocLabel: "x", KeepLabel: true, Job: inventory.Job{ID: "a", Name: "a=b", Namespace: "prod"},
		AllocBinds: []string{bind}, CSIRoots: []string{"/opt/nomad/client/csi/node/ebs", "/opt/csi/node/conf"}, Volumes: []string{"data"}, DependsOn: []string{"abc"},
	}
	// Only what is written to a snapshot counts. Every bind is kept in memory, to protect what it binds.
	var shared inventory.Container
	if text, err := json.Marshal(got); err != nil || json.Unmarshal(text, &shared) != nil || len(got.Binds) != 5 {
		t.Fatal(err, got.Binds)
	}
	if diff := cmp.Diff(want, shared); diff != "" {
		t.Error(diff)
	}
}

func TestAStateNeverHeardOfCountsAsRunning(t *testing.T) {
	for state, want := range map[inventory.State]bool{
		"running": true, "paused": true, "restarting": true, "stopping": true, "unknown": true, "": true,
		"created": false, "configured": false, "initialized": false, "exited": false, "stopped": false, "dead": false,
	} {
		if state.Running() != want {
			t.Errorf("%q: Running() = %v", state, !want)
		}
	}
}

func FuzzIdentify(f *testing.F) {
	id := string(sample.ID(1))
	f.Add("web-"+id, id, sample.AllocDir+"/"+id+"/alloc", "bridge")
	f.Add("nomad_init_"+id, "", "", "none")
	f.Fuzz(func(t *testing.T, name, label, bind, mode string) {
		c := inventory.Container{Name: name, AllocLabel: label, NetworkMode: mode, Engine: inventory.Podman, Inspected: true}
		c.ReadMount("bind", "", bind)
		got := inventory.Identify(c, []string{sample.AllocDir})
		if got.Owner != inventory.Ours {
			return
		}
		alloc := string(got.Alloc)
		pause := name == "nomad_init_"+alloc && mode == "none"
		task := name == got.Task+"-"+alloc && got.Task != "" && strings.Contains(bind, alloc)
		if len(alloc) != 36 || label != "" && label != alloc || !pause && !task {
			t.Errorf("claimed as ours: %+v", got)
		}
	})
}
