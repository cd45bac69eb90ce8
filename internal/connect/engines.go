package connect

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/localagent"
	"reaper/internal/runtime"
	"reaper/internal/runtime/docker"
)

// engines is where engines are to be found.
type engines struct {
	endpoints []runtime.Endpoint
	// absent holds the default socket of each engine that is not installed.
	absent       map[inventory.Engine]string
	dockerDriver string
}

type networkLister interface {
	List() ([]inventory.Network, error)
}

// findEngines lists the endpoints that must answer. An engine is expected if it was named, if its
// socket exists, or if its program is installed and the agent uses it. Neither of those last two is
// enough alone, since fleets share one configuration and one image.
func findEngines(settings *config.Settings, local *localagent.Agent, networks networkLister) engines {
	agent := local.Config
	found := engines{absent: map[inventory.Engine]string{}}
	for _, e := range []struct {
		engine          inventory.Engine
		given           []string
		socket, program string
	}{
		{inventory.Docker, strings.Fields(settings.DockerHost), "unix:///var/run/docker.sock", "dockerd"},
		{inventory.Podman, settings.PodmanSockets, "unix:///run/podman/podman.sock", "podman"},
	} {
		driver, configured := agent.Driver(e.engine)
		if inherited, ok := local.InheritedDriver(e.engine); ok {
			driver, configured = inherited, configured || e.engine == inventory.Docker
		}
		addresses := driver.Endpoints
		if len(addresses) == 0 {
			addresses = []string{e.socket}
		}
		if e.engine == inventory.Docker && agent.Allows(e.engine) {
			found.dockerDriver = socketURL(addresses[0])
		}
		if len(e.given) > 0 {
			addresses = e.given
		}
		for _, address := range addresses {
			switch address = socketURL(address); {
			case address == config.Off:
			case len(e.given) > 0 || exists(address) ||
				agent.Allows(e.engine) && installed(e.program) && (configured || e.engine == inventory.Docker && hasDockerNetwork(networks)):
				found.add(runtime.Endpoint{Engine: e.engine, Address: address, TLS: docker.TLS{CA: driver.CA, Cert: driver.Cert, Key: driver.Key}})
			default:
				found.absent[e.engine] = address
			}
		}
	}
	for _, endpoint := range found.endpoints {
		delete(found.absent, endpoint.Engine)
	}
	return found
}

// hasDockerNetwork shows that the agent uses the Docker driver, which needs no plugin block.
func hasDockerNetwork(networks networkLister) bool {
	listed, _ := networks.List() // A failure shows when the pass lists them.
	return slices.ContainsFunc(listed, func(n inventory.Network) bool { return strings.Contains(n.NamespacePath, "docker/netns/") })
}

// add skips a socket that is another name for one already there.
func (f *engines) add(endpoint runtime.Endpoint) {
	if strings.HasPrefix(endpoint.Address, "unix://") {
		endpoint.TLS = docker.TLS{}
	}
	if !slices.ContainsFunc(f.endpoints, func(known runtime.Endpoint) bool {
		return sameSocket(known.Address, endpoint.Address)
	}) {
		f.endpoints = append(f.endpoints, endpoint)
	}
}

// sameSocket reports whether two addresses name one socket, which need not exist yet.
func sameSocket(a, b string) bool {
	first, err := os.Stat(socketPath(a))
	second, otherErr := os.Stat(socketPath(b))
	return a == b || err == nil && otherErr == nil && os.SameFile(first, second)
}

// socketURL writes an address as both clients take it. The Podman driver also accepts
// "unix://run/podman/podman.sock", with two slashes, and "http://" for TCP.
func socketURL(address string) string {
	if rest, ok := strings.CutPrefix(address, "http://"); ok {
		return "tcp://" + rest
	}
	if path, ok := strings.CutPrefix(address, "unix:"); ok || strings.HasPrefix(address, "/") {
		return "unix:///" + strings.TrimLeft(path, "/")
	}
	return address
}

func socketPath(address string) string { return strings.TrimPrefix(address, "unix://") }

// exists is true unless the address is a Unix socket that is known not to be there.
func exists(address string) bool {
	_, err := os.Stat(socketPath(address))
	return !strings.HasPrefix(address, "unix://") || !errors.Is(err, fs.ErrNotExist)
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}
