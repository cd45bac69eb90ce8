package localagent

import (
	"fmt"
	"path/filepath"

	"reaper/internal/inventory"
	"reaper/internal/nomad/agentconfig"
)

// InheritedDriver returns the endpoint that the engine's driver takes from the agent's process. It
// reports false if the agent's files name one, or if the driver uses root's usual socket.
func (a *Agent) InheritedDriver(engine inventory.Engine) (agentconfig.Driver, bool) {
	from := a.Inherited
	switch configured, _ := a.Config.Driver(engine); {
	case len(configured.Endpoints) > 0 || !a.Config.Allows(engine):
	case engine == inventory.Podman && from.UID != 0:
		return agentconfig.Driver{Endpoints: []string{fmt.Sprintf("unix:///run/user/%d/podman/podman.sock", from.UID)}}, true
	case engine == inventory.Docker && from.DockerHost != "":
		driver := agentconfig.Driver{Endpoints: []string{from.DockerHost}}
		if dir := from.DockerCertPath; dir != "" {
			driver.CA, driver.Cert, driver.Key = filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
		}
		return driver, true
	}
	return agentconfig.Driver{}, false
}
