package site

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reaper/internal/config"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/nomad/agentconfig"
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
		found, _, err := finder.find(&test.settings)
		if got := fmt.Sprint(found.AllocPath(), err); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestWhichEnginesAreExpected(t *testing.T) {
	dir := t.TempDir()
	listener, err := net.Listen("unix", dir+"/up")
	must(t, err)
	defer func() { _ = listener.Close() }()
	must(t, os.Symlink(dir+"/up", dir+"/alias"))
	must(t, os.WriteFile(dir+"/podman", nil, 0o700))
	t.Setenv("PATH", dir)
	driver := func(sockets ...string) map[inventory.Engine]agentconfig.Driver {
		return map[inventory.Engine]agentconfig.Driver{inventory.Podman: {Endpoints: sockets}}
	}
	for name, test := range map[string]struct {
		given []string
		agent agentconfig.Config
		want  string
	}{
		"every socket of the driver": {nil, agentconfig.Config{Drivers: driver("unix:/"+dir+"/up", "unix://"+dir+"/down")}, "/up /down"},
		"two names for one":          {nil, agentconfig.Config{Drivers: driver("unix://"+dir+"/up", "unix://"+dir+"/alias")}, "/up"},
		"a denied driver's":          {nil, agentconfig.Config{Drivers: driver(dir + "/down"), Options: map[string]string{"driver.allowlist": "exec"}}, ""},
		"named":                      {[]string{dir + "/down"}, agentconfig.Config{Drivers: driver(dir + "/up")}, "/down"},
		"turned off":                 {[]string{config.Off}, agentconfig.Config{Drivers: driver(dir + "/up")}, ""},
	} {
		var got []string
		for _, endpoint := range findEngines(&config.Settings{DockerHost: config.Off, PodmanSockets: test.given}, test.agent, nil).endpoints {
			got = append(got, strings.TrimPrefix(endpoint.Address, "unix://"+dir))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

type cache []inventory.Network

func (cache) Address() string                      { return "" }
func (c cache) List() ([]inventory.Network, error) { return c, nil }

func TestDockerIsAwaitedWithoutAPluginBlockIfItHasNetworks(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/dockerd", nil, 0o700))
	t.Setenv("PATH", dir)
	agent := agentconfig.Config{Drivers: map[inventory.Engine]agentconfig.Driver{}}
	for namespace, want := range map[string]bool{"/var/run/docker/netns/c8eedd6bdcda": true, "/var/run/netns/a": false} {
		found := findEngines(&config.Settings{PodmanSockets: []string{config.Off}}, agent, cache{{NamespacePath: namespace}})
		if got := len(found.endpoints) == 1; got != (want || exists("unix:///var/run/docker.sock")) {
			t.Errorf("%s: expected is %v", namespace, got)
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

func TestPrestartAsksOnlyAnAddressOtherThanTheAgents(t *testing.T) {
	for address, asks := range map[string]bool{"": false, "http://localhost:4646": false, "http://127.0.0.1:5646": true, "http://servers:4646": true} {
		s := &Site{Settings: &config.Settings{NomadAddr: address}}
		s.Sources.Servers = unusable{}
		if s.BeforeAgent(); (s.Sources.Servers != nil) != asks {
			t.Errorf("%q: asks is %v", address, !asks)
		}
	}
}
