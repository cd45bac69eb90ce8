package testhost

import (
	"fmt"
	"os"
	"path/filepath"
)

// The owner of the rootless store. podman-rootless.service has the same name and ID.
const (
	tenant     = "tenant"
	tenantID   = 4700
	tenantHome = "/var/lib/" + tenant
)

// writeTenant adds the user, ahead of any of the machine's with the same name or ID.
func writeTenant(d *diskWriter) {
	for path, entry := range map[string]string{
		"/etc/passwd": fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/sh\n", tenant, tenantID, tenantHome),
		"/etc/group":  fmt.Sprintf("%s:x:%d:\n", tenant, tenantID),
	} {
		d.do(func() error {
			existing, err := os.ReadFile(path)
			d.write(path, entry+string(existing), 0o644)
			return err
		})
	}
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
		d.write(path, tenant+":4700000:65536\n", 0o644)
	}
	// conda-forge's Podman would keep the user's networks below its own prefix, which is root's.
	d.write(tenantHome+"/.config/containers/containers.conf", "[network]\nnetwork_config_dir = \""+tenantHome+"/networks\"\n", 0o644)
	for _, dir := range []string{"", ".config", ".config/containers"} {
		d.do(func() error { return os.Chown(filepath.Join(d.root, tenantHome, dir), tenantID, tenantID) })
	}
	d.link(UnitDir+"/multi-user.target.wants/podman-rootless.service", "../podman-rootless.service")
	// Nomad would create it closed to other users, who could then mount no task's directories.
	d.mkdir(AllocDir)
}

// asTenant prefixes a command so that the owner of the rootless store runs it.
func asTenant(argv ...string) []string {
	return append([]string{
		"setpriv", "--reuid", tenant, "--regid", tenant, "--clear-groups",
		"env", "HOME=" + tenantHome, fmt.Sprintf("XDG_RUNTIME_DIR=/run/user/%d", tenantID),
	}, argv...)
}
