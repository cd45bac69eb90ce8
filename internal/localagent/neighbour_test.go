package localagent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reaper/internal/host"
	"reaper/internal/nomad/agentconfig"
)

func TestWhenAnotherClientMayHaveAnAllocation(t *testing.T) {
	server := filepath.Join(t.TempDir(), "server.hcl")
	if err := os.WriteFile(server, []byte("server { enabled = true }"), 0o600); err != nil {
		t.Fatal(err)
	}
	const id = "00000000-0000-4000-8000-000000000000"
	empty, holding := t.TempDir(), t.TempDir()
	if err := os.Mkdir(filepath.Join(holding, id), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		pid     int
		trusted bool
		flags   string
		want    bool
	}{
		"the agent itself":              {1, true, "-dev", false},
		"another client":                {2, true, "-dev", true},
		"one with the directory":        {2, true, "-dev -alloc-dir=" + holding, true},
		"one without it":                {2, true, "-dev -alloc-dir=" + empty, false},
		"one whose alloc_dir is hidden": {2, true, "-dev -alloc-dir=" + empty + "/hidden", true},
		"a user's own":                  {2, false, "-dev", false},
		"a server":                      {2, true, "-config=" + server, false},
		"one with lost files":           {2, true, "-config=" + server + ".gone", true},
	} {
		p := host.AgentProcess{Args: strings.Fields(test.flags), Trusted: test.trusted, UID: 1000}
		p.PID = test.pid
		a := &Agent{Config: agentconfig.Config{Dev: true}, pid: 1, running: func() ([]host.AgentProcess, error) { return []host.AgentProcess{p}, nil }}
		if mayHave, err := a.Neighbours(); mayHave(id) != test.want || err != nil {
			t.Errorf("%s: %t, %v", name, !test.want, err)
		}
	}
}
