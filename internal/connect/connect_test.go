package connect

import (
	"net"
	"os"
	"strings"
	"testing"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/localagent"
	"reaper/internal/nomad/agentconfig"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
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
		for _, endpoint := range findEngines(&config.Settings{DockerHost: config.Off, PodmanSockets: test.given}, &localagent.Agent{Config: test.agent}, nil).endpoints {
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
	agent := new(localagent.Agent)
	for namespace, want := range map[string]bool{"/var/run/docker/netns/c8eedd6bdcda": true, "/var/run/netns/a": false} {
		found := findEngines(&config.Settings{PodmanSockets: []string{config.Off}}, agent, cache{{NamespacePath: namespace}})
		if got := len(found.endpoints) == 1; got != (want || exists("unix:///var/run/docker.sock")) {
			t.Errorf("%s: expected is %v", namespace, got)
		}
	}
}

func TestPrestartAsksOnlyAnAddressOtherThanTheAgents(t *testing.T) {
	for address, asks := range map[string]bool{"": false, "http://localhost:4646": false, "http://127.0.0.1:5646": true, "http://servers:4646": true} {
		s := &Host{Agent: new(localagent.Agent), Settings: &config.Settings{NomadAddr: address}}
		s.Sources.Servers = unusable{}
		if s.BeforeAgent(); (s.Sources.Servers != nil) != asks {
			t.Errorf("%q: asks is %v", address, !asks)
		}
	}
}

func TestDriversWithoutAnEndpointInheritOne(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/podman", nil, 0o700))
	must(t, os.WriteFile(dir+"/dockerd", nil, 0o700))
	t.Setenv("PATH", dir)
	inherited := localagent.Inherited{UID: 1500, DockerHost: "tcp://engine:2376", DockerCertPath: "/certs"}
	for want, drivers := range map[string]map[inventory.Engine]agentconfig.Driver{
		"tcp://engine:2376 /certs/ca.pem unix:///run/user/1500/podman/podman.sock": {inventory.Podman: {}},
		"unix:///d unix:///p": {inventory.Podman: {Endpoints: []string{"/p"}}},
	} {
		agent := &localagent.Agent{Config: agentconfig.Config{Drivers: drivers}, Inherited: inherited}
		if len(drivers[inventory.Podman].Endpoints) > 0 {
			agent.Config.Options = map[string]string{"docker.endpoint": "/d"}
		}
		var got []string
		for _, endpoint := range findEngines(new(config.Settings), agent, nil).endpoints {
			got = append(got, strings.TrimSpace(endpoint.Address+" "+endpoint.TLS.CA))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
