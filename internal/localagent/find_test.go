package localagent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reaper/internal/config"
	"reaper/internal/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhichAgentsConfigurationIsRead(t *testing.T) {
	broken := filepath.Join(t.TempDir(), "broken.hcl")
	must(t, os.WriteFile(broken, []byte("client {"), 0o600))
	agent := func(args string) host.AgentProcess {
		return host.AgentProcess{Args: strings.Fields(args), Trusted: true}
	}
	client, second := agent("-client -data-dir /a"), agent("-client -data-dir /b")
	impostor := host.AgentProcess{Args: second.Args}
	for name, test := range map[string]struct {
		settings  config.Settings
		processes []host.AgentProcess
		want      string
	}{
		"beside a server":          {config.Settings{}, []host.AgentProcess{agent("-server -data-dir /s"), client}, "/a/alloc"},
		"beside an unreadable one": {config.Settings{}, []host.AgentProcess{agent("-config " + broken), client}, "/a/alloc"},
		"beside another user's":    {config.Settings{}, []host.AgentProcess{impostor, client}, "/a/alloc"},
		"overridden":               {config.Settings{AllocDir: "/x/"}, []host.AgentProcess{client}, "/x"},
		"stopped, with no files":   {config.Settings{DataDir: "/a"}, nil, "has no configuration; set --nomad-config"},
		"two clients":              {config.Settings{}, []host.AgentProcess{client, second}, "2 Nomad clients are running"},
		"two clients, one named":   {config.Settings{DataDir: "/b"}, []host.AgentProcess{client, second}, "/b/alloc"},
		"only an unreadable one":   {config.Settings{}, []host.AgentProcess{agent("-config " + broken)}, "broken.hcl has a syntax error"},
		"named, with no data_dir":  {config.Settings{NomadConfig: []string{t.TempDir()}}, []host.AgentProcess{client}, "found no Nomad client's data_dir"},
	} {
		finder := Finder{running: func() ([]host.AgentProcess, error) { return test.processes, nil }, packaged: t.TempDir()}
		found, err := finder.Find(&test.settings)
		got := fmt.Sprint(err)
		if err == nil {
			got = found.Config.AllocPath()
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAllocDirResolvesThroughALinkEvenOnceWiped(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, os.Mkdir(dir+"/disk", 0o700))
	must(t, os.Symlink(dir+"/disk", dir+"/link"))
	if got := resolve(dir + "/link/data/alloc"); got != dir+"/disk/data/alloc" {
		t.Error(got)
	}
}

func TestWhoseProcessTheDriversInheritFrom(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/client", 0o700))
	must(t, os.WriteFile(dir+"/client/state.db", nil, 0o600))
	must(t, os.WriteFile(dir+"/agent.hcl", fmt.Appendf(nil, "data_dir = %q\nname = \"web-1\"", dir), 0o600))
	owner := os.Getuid()
	if owner == 0 {
		owner = 1500
		must(t, os.Chown(dir+"/client/state.db", owner, owner))
	}
	agent := func(uid int, dataDir string) host.AgentProcess {
		return host.AgentProcess{Args: []string{"-client", "-data-dir", dataDir}, UID: uid, Trusted: uid == 0}
	}
	for name, test := range map[string]struct {
		processes []host.AgentProcess
		want      int
	}{
		"the owner of the state":    {[]host.AgentProcess{agent(owner, dir)}, owner},
		"another user":              {[]host.AgentProcess{agent(owner+1, dir)}, 0},
		"the owner's other agent":   {[]host.AgentProcess{agent(owner, "/elsewhere")}, 0},
		"root, on the owner's file": {[]host.AgentProcess{agent(owner, dir), agent(0, dir), agent(owner, dir)}, 0},
		"nobody":                    {nil, 0},
	} {
		finder := Finder{running: func() ([]host.AgentProcess, error) { return test.processes, nil }}
		for _, when := range []string{"running", "stopped again"} {
			found, err := finder.Find(&config.Settings{NomadConfig: []string{dir + "/agent.hcl"}})
			must(t, err)
			if got, _ := found.Describe(t.Context()); got.UID != test.want || got.NodeName != "web-1" {
				t.Errorf("%s, %s: got %+v, want user %d", name, when, got, test.want)
			}
			test.processes = nil
		}
	}
}
