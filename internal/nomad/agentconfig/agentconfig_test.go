package agentconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/inventory"
)

const wholeHCL = `
data_dir  = "/data"
bind_addr = "0.0.0.0"
ports { http = 4747 }
tls {
  http      = true
  ca_file   = "/tls/ca.pem"
  cert_file = "/tls/cert.pem"
  key_file  = "/tls/key.pem"
}
client {
  enabled          = true
  cni_path         = "/a:/b"
  cni_config_dir   = "/networks"
  cgroup_parent    = "jobs.slice"
  max_kill_timeout = "2m"
  meta {
    connect.log_level = "debug"
  }
  options = { "driver.denylist" = "exec, docker" }
}
plugin "docker" {
  config {
    endpoint = "unix:///run/d.sock"
    gc { container = false }
  }
}
plugin "nomad-driver-podman" {
  config {
    socket {
      name        = "default"
      socket_path = "unix:///run/p.sock"
    }
    socket {
      name        = "app"
      socket_path = "unix:///run/user/1000/p.sock"
    }
  }
}
`

const wholeJSON = `{
  "data_dir": "/data", "bind_addr": "0.0.0.0", "ports": {"http": "4747"},
  "tls": [{"http": true, "ca_file": "/tls/ca.pem", "cert_file": "/tls/cert.pem", "key_file": "/tls/key.pem"}],
  "client": {"enabled": true, "cni_path": "/a:/b", "cni_config_dir": "/networks", "cgroup_parent": "jobs.slice", "max_kill_timeout": "2m",
    "meta": {"connect.log_level": "debug"}, "options": [{"driver.denylist": "exec, docker"}]},
  "plugin": [
    {"docker": {"config": {"endpoint": "unix:///run/d.sock", "gc": {"container": false}}}},
    {"nomad-driver-podman": [{"config": [{"socket": [
      {"name": "default", "socket_path": "unix:///run/p.sock"}, {"name": "app", "socket_path": "unix:///run/user/1000/p.sock"}]}]}]}]
}`

func write(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEveryFormOfOneConfigurationReadsTheSame(t *testing.T) {
	want := Config{
		Client: true, DataDir: "/data", BindAddr: "0.0.0.0", HTTPPort: 4747, CNIPath: "/a:/b", MaxKillTimeout: 2 * time.Minute,
		CNIConfigDir: "/networks", CgroupParent: "jobs.slice",
		TLS:  TLS{true, "/tls/ca.pem", "/tls/cert.pem", "/tls/key.pem"},
		Meta: map[string]string{"connect.log_level": "debug"}, Options: map[string]string{"driver.denylist": "exec, docker"},
		Drivers: map[inventory.Engine]Driver{
			"docker": {Endpoints: []string{"unix:///run/d.sock"}, KeepsExited: true, configured: true},
			"podman": {Endpoints: []string{"unix:///run/p.sock", "unix:///run/user/1000/p.sock"}, configured: true},
		},
	}
	windows := func(text string) string { return "\ufeff\r\n" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, text := range map[string]string{"a.hcl": wholeHCL, "a.json": wholeJSON, "windows.hcl": windows(wholeHCL), "windows.json": windows(wholeJSON)} {
		got, err := Load(write(t, map[string]string{name: text}))
		got.Files = nil
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(Driver{})); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
	if want.Allows(inventory.Docker) || !want.Allows(inventory.Podman) {
		t.Error("the deny list is misread")
	}
}

func TestFilesAndArgumentsMergeAsNomadMergesThem(t *testing.T) {
	dir := write(t, map[string]string{
		"etc/10.hcl": wholeHCL,
		"etc/20.json": `{"client": {"enabled": false, "alloc_dir": "/allocs"}, "tls": {"http": false, "ca_file": "ca.pem"},
			"plugin": {"docker": {"config": {"allow_privileged": true}}}}`,
		"etc/30.hcl":     `plugin "nomad-driver-podman" { args = [] }`,
		"etc/.#40.hcl":   "an editor's lock",
		"etc/50.hcl.bak": "a backup",
		"etc/sub/60.hcl": "not read",
		"last.conf":      `ports { http = 5000 }`,
	})
	got, err := FromArgs([]string{"-config", "etc", "--config=last.conf", "-node", "x", "-data-dir", "var", "-meta", "reaper.paused=true"}, dir)
	if err != nil {
		t.Fatal(err)
	}
	address, _ := got.Address()
	seen := []string{got.StatePath(), got.AllocPath(), got.TLS.CAFile, got.TLS.KeyFile, address, got.Meta["reaper.paused"], got.Meta["connect.log_level"]}
	want := []string{dir + "/var/client", "/allocs", dir + "/ca.pem", "/tls/key.pem", "https://127.0.0.1:5000", "true", "debug"}
	if diff := cmp.Diff(want, seen); diff != "" {
		t.Error(diff)
	}
	// A later config replaces a plugin's whole, and a block without one changes nothing.
	if !got.Client || len(got.KeepsExited()) != 0 || len(got.Drivers["docker"].Endpoints) != 0 || len(got.Drivers["podman"].Endpoints) != 2 {
		t.Errorf("%+v", got)
	}
}

func TestTheOldDockerOptionsCountWithoutAPluginBlock(t *testing.T) {
	const old = `client { options = { "docker.cleanup.container" = "false", "docker.endpoint" = "unix:///old" } }` + "\n"
	for text, want := range map[string]string{old: "[docker] [unix:///old]", old + `plugin "docker" { config { endpoint = "unix:///new" } }`: "[] [unix:///new]"} {
		config, err := Load(write(t, map[string]string{"a.hcl": text}))
		driver, _ := config.Driver(inventory.Docker)
		if got := fmt.Sprint(config.KeepsExited(), driver.Endpoints); got != want || err != nil {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestOnlyTheLastBlockOfAPluginInAFileCounts(t *testing.T) {
	const first = `plugin "docker" { config { endpoint = "unix:///first", gc { container = false } } }` + "\n"
	for text, want := range map[string]string{
		first + `plugin "docker" { config { endpoint = "unix:///last" } }`:                                                          "[] [unix:///last] []",
		first + `plugin "docker" { config { allow_privileged = true } }`:                                                            "[] [] []",
		first + `plugin "docker" {}`:                                                                                                "[] [] []",
		first + `plugin "Docker" { config { endpoint = "unix:///other" } }`:                                                         "[docker] [unix:///first] []",
		`{"plugin": [{"docker": {"config": {"endpoint": "unix:///first"}}}, {"docker": {"config": {"endpoint": "unix:///last"}}}]}`: "[] [unix:///last] []",
		`{"plugin": {"docker": [{"config": {"endpoint": "unix:///first"}}, {"config": {"endpoint": "unix:///last"}}]}}`:             "[] [unix:///last] []",
		`plugin "nomad-driver-podman" { config { socket_path = "unix:///first" } }
		 plugin "nomad-driver-podman" { config { socket_path = "unix:///last" } }`: "[] [] [unix:///last]",
	} {
		config, err := Load(write(t, map[string]string{"a.hcl": text}))
		got := fmt.Sprint(config.KeepsExited(), config.Drivers[inventory.Docker].Endpoints, config.Drivers[inventory.Podman].Endpoints)
		if got != want || err != nil {
			t.Errorf("%s\ngot %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestABlockNamedPodmanIsIgnored(t *testing.T) {
	config, err := Load(write(t, map[string]string{"a.hcl": `plugin "podman" { config { socket_path = "unix:///p" } }`}))
	if driver, mentioned := config.Driver(inventory.Podman); mentioned || err != nil {
		t.Errorf("got %+v, %v", driver, err)
	}
}

func TestCNIConfigPath(t *testing.T) {
	for want, config := range map[string]Config{"/opt/cni/config": {}, "/networks": {CNIConfigDir: "/networks"}} {
		if got := config.CNIConfigPath(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAddress(t *testing.T) {
	for want, config := range map[string]Config{
		"http://127.0.0.1:4646": {BindAddr: "::"},
		"http://10.0.0.5:4646":  {BindAddr: "10.0.0.9", HTTPAddr: "10.0.0.5 127.0.0.1"},
		"http://[fd00::1]:4646": {BindAddr: "[fd00::1]"},
		"http://127.0.0.2:4646": {BindAddr: `{{ "127.0.0.2" }}`},
	} {
		if got, err := config.Address(); got != want {
			t.Errorf("got %s, %v; want %s", got, err, want)
		}
	}
}

func TestABadFileIsNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"vault {\n token = s3cret\n}":            "has a syntax error at line 2, column 10",
		`{"token": s3cret}`:                      "is neither HCL nor JSON",
		`client { max_kill_timeout = "s3cret" }`: "gives max_kill_timeout a value of the wrong kind",
		`data_dir = ["s3cret"]`:                  "gives data_dir a value of the wrong kind",
		strings.Repeat("# s3cret\n", 1<<17):      "larger than the limit of 1 MiB",
	} {
		_, err := Load(write(t, map[string]string{"bad.hcl": text}))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "bad.hcl") || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(wholeHCL))
	f.Add([]byte(wholeJSON))
	f.Fuzz(func(t *testing.T, text []byte) {
		if _, err := parse(text); err != nil && strings.ContainsAny(err.Error(), "\n\"") {
			t.Errorf("the error quotes the file: %v", err)
		}
	})
}
