package connect

import (
	"fmt"
	"io/fs"
	"os"
	"strings"

	"reaper/internal/config"
)

// CheckTyped refuses a socket or a path on the command line that is not there, which is a slip of
// the hand. From the environment, the same may be an engine that is down or a disk that was wiped.
func CheckTyped(settings *config.Settings) error {
	for flag, addresses := range map[string][]string{"docker-host": {settings.DockerHost}, "podman-socket": settings.PodmanSockets} {
		for _, address := range addresses {
			if path, local := strings.CutPrefix(socketURL(address), "unix://"); local && settings.Typed(flag) {
				if info, err := os.Stat(path); err != nil || info.Mode().Type() != fs.ModeSocket {
					return fmt.Errorf("--%s: there is no socket at %s; start the engine, or correct the path", flag, path)
				}
			}
		}
	}
	for flag, path := range map[string]string{
		"alloc-dir": settings.AllocDir, "ca-cert": settings.CACert, "ca-path": settings.CAPath,
		"client-cert": settings.ClientCert, "client-key": settings.ClientKey,
	} {
		if _, err := os.Stat(path); err != nil && path != "" && settings.Typed(flag) {
			return fmt.Errorf("--%s: %w; correct the path", flag, err)
		}
	}
	return nil
}
