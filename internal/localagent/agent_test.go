package localagent

import (
	"os"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"reaper/internal/inventory"
	"reaper/internal/nomad/agentconfig"
	"reaper/internal/nomad/state"
)

func TestOnlyTheFileThatARunningAgentHoldsIsAWitness(t *testing.T) {
	dir := t.TempDir()
	// This process plays the agent.
	db, err := bbolt.Open(state.File(dir), 0o600, nil)
	must(t, err)
	defer func() { _ = db.Close() }()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		meta, err := tx.CreateBucket([]byte("meta"))
		must(t, err)
		return meta.Put([]byte("version"), []byte("3"))
	}))
	local := &Agent{Config: agentconfig.Config{StateDir: dir}}
	agent, _ := local.Describe(t.Context())
	if _, _, err := local.Client(t.Context(), agent); err != nil || agent.Running != inventory.Yes || agent.Started.IsZero() {
		t.Fatalf("%+v, %v", agent, err)
	}

	restored, err := os.ReadFile(state.File(dir))
	must(t, err)
	must(t, os.Remove(state.File(dir)))
	must(t, os.WriteFile(state.File(dir), restored, 0o600))
	if _, _, err := local.Client(t.Context(), agent); err == nil || !strings.Contains(err.Error(), "does not have this file open") {
		t.Errorf("a replaced file: %v", err)
	}
}

func TestADevAgentsMissingDirectoryProvesNothing(t *testing.T) {
	for _, dirs := range [][]string{nil, {t.TempDir() + "/gone"}} {
		if tracked, err := directoriesAsState(inventory.Agent{AllocDirs: dirs}); err == nil {
			t.Errorf("%v: tracks %v", dirs, tracked)
		}
	}
}
