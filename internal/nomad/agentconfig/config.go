// Package agentconfig reads what reaper needs of a Nomad agent's configuration, from its files
// and its command line, and merges them in the order that the agent does.
package agentconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-sockaddr/template"

	"reaper/internal/inventory"
)

// Config is an agent's configuration. A zero field was not set; the methods supply Nomad's defaults.
type Config struct {
	// Files are the files that were read, in order.
	Files []string

	Name                        string
	Client, Dev                 bool
	DataDir, StateDir, AllocDir string
	HostVolumesDir              string
	BindAddr, HTTPAddr          string
	HTTPPort                    int
	TLS                         TLS
	CNIPath, CNIConfigDir       string
	BridgeSubnet, BridgeSubnet6 string
	CgroupParent                string
	MaxKillTimeout              time.Duration
	DiskThreshold               float64
	Meta, Options               map[string]string
	Drivers                     map[inventory.Engine]Driver
}

// TLS is the agent's tls block.
type TLS struct {
	HTTP     bool
	CAFile   string
	CertFile string
	KeyFile  string
}

// Driver is the plugin block of the Docker or the Podman driver.
type Driver struct {
	// Endpoints is empty where the driver uses its default.
	Endpoints     []string
	CA, Cert, Key string
	KeepsExited   bool
	// configured is false for a block without settings, which leaves an earlier block in force.
	configured bool
}

// merge lays a later file over c. A value that is set wins, a switch once on stays on, maps merge
// by key, and a plugin's config replaces the earlier one whole.
func (c *Config) merge(later Config) {
	c.Files = append(c.Files, later.Files...)
	c.Client, c.Dev, c.TLS.HTTP = c.Client || later.Client, c.Dev || later.Dev, c.TLS.HTTP || later.TLS.HTTP
	for field, value := range map[*string]string{
		&c.DataDir: later.DataDir, &c.StateDir: later.StateDir, &c.AllocDir: later.AllocDir, &c.HostVolumesDir: later.HostVolumesDir,
		&c.Name: later.Name, &c.BindAddr: later.BindAddr, &c.HTTPAddr: later.HTTPAddr,
		&c.CNIPath: later.CNIPath, &c.CNIConfigDir: later.CNIConfigDir, &c.CgroupParent: later.CgroupParent,
		&c.BridgeSubnet: later.BridgeSubnet, &c.BridgeSubnet6: later.BridgeSubnet6,
		&c.TLS.CAFile: later.TLS.CAFile, &c.TLS.CertFile: later.TLS.CertFile, &c.TLS.KeyFile: later.TLS.KeyFile,
	} {
		*field = cmp.Or(value, *field)
	}
	c.HTTPPort = cmp.Or(later.HTTPPort, c.HTTPPort)
	c.MaxKillTimeout = cmp.Or(later.MaxKillTimeout, c.MaxKillTimeout)
	c.DiskThreshold = cmp.Or(later.DiskThreshold, c.DiskThreshold)
	maps.Copy(c.Meta, later.Meta)
	maps.Copy(c.Options, later.Options)
	for engine, driver := range later.Drivers {
		if _, seen := c.Drivers[engine]; driver.configured || !seen {
			c.Drivers[engine] = driver
		}
	}
}

// StatePath is the directory of state.db and client-id, or empty if none is configured.
func (c Config) StatePath() string { return c.under(c.StateDir, "client") }

// AllocPath is the directory that holds the allocations' directories, or empty if none is configured.
func (c Config) AllocPath() string { return c.under(c.AllocDir, "alloc") }

// HostVolumesPath is the directory that holds dynamic host volumes, or empty if none is configured.
func (c Config) HostVolumesPath() string { return c.under(c.HostVolumesDir, "host_volumes") }

func (c Config) under(explicit, name string) string {
	switch {
	case explicit != "":
		return filepath.Clean(explicit)
	case c.DataDir != "":
		return filepath.Join(c.DataDir, name)
	}
	return ""
}

// CNIPaths lists the directories in which the agent looks for CNI plugins.
func (c Config) CNIPaths() []string {
	return filepath.SplitList(cmp.Or(c.CNIPath, "/opt/cni/bin:/usr/libexec/cni"))
}

// CNIConfigPath is the directory in which the agent looks for the definitions of CNI networks.
func (c Config) CNIConfigPath() string { return cmp.Or(c.CNIConfigDir, "/opt/cni/config") }

// BridgeSubnets lists the subnets of the agent's own network. With one that does not parse, the agent can make no network.
func (c Config) BridgeSubnets() (subnets []netip.Prefix) {
	for _, text := range []string{cmp.Or(c.BridgeSubnet, "172.26.64.0/20"), c.BridgeSubnet6} {
		if subnet, err := netip.ParsePrefix(text); err == nil {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}

// KillTimeout is the longest that the agent lets a task take to stop.
func (c Config) KillTimeout() time.Duration { return cmp.Or(c.MaxKillTimeout, 30*time.Second) }

// DiskLimit is how full, in percent, the agent lets the disk get before it collects garbage.
func (c Config) DiskLimit() float64 { return cmp.Or(c.DiskThreshold, 80) }

// Driver returns the settings of the engine's driver, and whether the agent mentions it at all.
// The Docker driver falls back on the client options that came before plugin blocks.
func (c Config) Driver(engine inventory.Engine) (Driver, bool) {
	driver, mentioned := c.Drivers[engine]
	if engine != inventory.Docker || driver.configured {
		return driver, mentioned
	}
	cleans, err := strconv.ParseBool(c.Options["docker.cleanup.container"])
	return Driver{
		Endpoints: strings.Fields(c.Options["docker.endpoint"]), KeepsExited: err == nil && !cleans,
		CA: c.Options["docker.tls.ca"], Cert: c.Options["docker.tls.cert"], Key: c.Options["docker.tls.key"],
	}, mentioned || c.Options["docker.endpoint"] != ""
}

// KeepsExited lists the drivers that are configured with gc { container = false }.
func (c Config) KeepsExited() []inventory.Engine {
	return slices.DeleteFunc([]inventory.Engine{inventory.Docker, inventory.Podman}, func(engine inventory.Engine) bool {
		driver, _ := c.Driver(engine)
		return !driver.KeepsExited
	})
}

// Address is the URL of the agent's HTTP API, as seen from its own host.
func (c Config) Address() (string, error) {
	bound := cmp.Or(c.HTTPAddr, c.BindAddr)
	// Expanding lists every interface, which is slow on a host with many containers.
	if strings.Contains(bound, "{{") {
		expanded, err := template.Parse(bound)
		if err != nil {
			return "", fmt.Errorf("the agent's address %q cannot be expanded; set --nomad-addr", bound)
		}
		bound = expanded
	}
	host := "127.0.0.1"
	if hosts := strings.Fields(bound); len(hosts) > 0 {
		if first := strings.Trim(hosts[0], "[]"); !net.ParseIP(first).IsUnspecified() {
			host = first
		}
	}
	scheme := "http://"
	if c.TLS.HTTP {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, strconv.Itoa(cmp.Or(c.HTTPPort, 4646))), nil
}

// Allows reports whether the client's allow and deny lists let it load the engine's driver.
func (c Config) Allows(engine inventory.Engine) bool {
	list := func(keys ...string) []string {
		return strings.Fields(strings.ReplaceAll(cmp.Or(c.Options[keys[0]], c.Options[keys[1]]), ",", " "))
	}
	allowed := list("driver.allowlist", "driver.whitelist")
	return (len(allowed) == 0 || slices.Contains(allowed, string(engine))) &&
		!slices.Contains(list("driver.denylist", "driver.blacklist"), string(engine))
}
