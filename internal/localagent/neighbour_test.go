package localagent

import (
	"os"
	"path/filepath"
	"testing"

	"reaper/internal/host"
	"reaper/internal/nomad/agentconfig"
)

func TestWhichProcessIsAnotherClient(t *testing.T) {
	server := filepath.Join(t.TempDir(), "server.hcl")
	if err := os.WriteFile(server, []byte("server { enabled = true }"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		pid     int
		trusted bool
		flag    string
		want    bool
	}{
		"the agent itself":    {1, true, "-dev", false},
		"another client":      {2, true, "-dev", true},
		"a user's own":        {2, false, "-dev", false},
		"a server":            {2, true, "-config=" + server, false},
		"one with lost files": {2, true, "-config=" + server + ".gone", true},
	} {
		p := host.AgentProcess{Args: []string{test.flag}, Trusted: test.trusted, UID: 1000}
		p.PID = test.pid
		a := &Agent{Config: agentconfig.Config{Dev: true}, pid: 1, running: func() ([]host.AgentProcess, error) { return []host.AgentProcess{p}, nil }}
		if got, err := a.HasNeighbour(); got != test.want || err != nil {
			t.Errorf("%s: %t, %v", name, got, err)
		}
	}
}
