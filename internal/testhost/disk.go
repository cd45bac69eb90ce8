package testhost

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"text/template"
	"time"

	"golang.org/x/sys/unix"
)

// Places inside a host.
const (
	DataDir  = "/opt/nomad/data"
	StateDir = DataDir + "/client"
	AllocDir = DataDir + "/alloc"
	CNIPath  = "/opt/cni/bin"
	UnitDir  = "/etc/systemd/system"
	// TLSDir holds ca.pem, the agent's client.pem and client-key.pem, and cli.pem and cli-key.pem.
	TLSDir = "/etc/nomad-tls"
)

//go:embed files
var files embed.FS

// settings are what the templates see.
type settings struct {
	Options
	Role, TLSDir, Image, PodmanProgram, PodmanSocket, CNIPlugins, CNIVersion string
	FailoverTTL                                                              time.Duration
	// PodmanPrefix is where that Podman is installed. Version 5 does not start without the netavark below it.
	PodmanPrefix  string
	PodmanRuntime string
}

// DiskPath returns where the machine keeps a path of the host that is under /opt, /root, /tmp,
// /var/lib or /var/log. It works while the host is down.
func (h *Host) DiskPath(path string) string { return filepath.Join(h.dir, "disk", path) }

// formatDisk lays out all that survives a crash. The host's /etc and /usr are the machine's, with
// these files laid over them.
func (h *Host) formatDisk() error {
	d := &diskWriter{root: h.DiskPath("/")}
	for _, dir := range []string{"/root", "/tmp", "/var/lib", "/var/log/journal", "/usr/bin", "../overlay/etc", "../overlay/usr"} {
		d.mkdir(dir)
	}
	d.do(func() error { return os.Chmod(h.DiskPath("/tmp"), fs.ModeSticky|0o777) })
	for _, dir := range h.tools.unpacked {
		d.do(func() error { return exec.Command("cp", "--archive", dir+"/etc", dir+"/usr", d.root).Run() })
	}
	// The machine's own settings for these must not show through.
	for _, dir := range []string{"/etc/nomad.d", "/etc/reaper", "/etc/docker", "/etc/containers", "/etc/systemd", "/usr/local/bin", "/usr/local/lib/systemd"} {
		d.mkdir(dir)
		d.do(func() error { return unix.Setxattr(h.DiskPath(dir), "trusted.overlay.opaque", []byte("y"), 0) })
	}
	view := settings{
		Options: h.opts, Role: "client", TLSDir: TLSDir, Image: Image,
		PodmanProgram: h.tools.podman, PodmanPrefix: filepath.Dir(filepath.Dir(h.tools.podman)), PodmanSocket: h.driverSocket(),
		PodmanRuntime: h.tools.runtime, CNIPlugins: h.tools.cniPlugins, CNIVersion: h.tools.cniVersion,
	}
	writeUnits(d, view)
	h.writeEngines(d, view)
	h.writeNomad(d, view)
	if h.opts.OnlyNft {
		h.hideIptables(d)
	}
	if h.opts.Rootless {
		writeTenant(d)
	}
	if h.opts.TLS {
		d.do(func() error { return writeCertificates(h.DiskPath(TLSDir)) })
	}
	if !h.opts.WithoutReaper {
		d.do(func() error { return installProgram(builtReaper, h.DiskPath("/usr/bin/reaper")) })
	}
	return d.err
}

func writeUnits(d *diskWriter, view settings) {
	d.do(func() error {
		units, err := fs.Sub(files, "files/units")
		if err != nil {
			return err
		}
		return os.CopyFS(filepath.Join(d.root, UnitDir), units)
	})
	// Other units may depend on these; there is nothing for them to do.
	for _, target := range []string{"basic", "local-fs", "network", "network-online", "shutdown", "sockets", "sysinit", "timers"} {
		d.write(UnitDir+"/"+target+".target", "[Unit]\nDefaultDependencies=no\n", 0o644)
	}
	d.render(UnitDir+"/nomad.service", "nomad.service", view, 0o644)
	d.render("/etc/systemd/journald.conf", "journald.conf", view, 0o644)
	d.write("/etc/machine-id", "7e577e577e577e577e577e577e577e57\n", 0o444)
	d.write("/etc/hostname", "testhost\n", 0o644)
	d.write("/etc/hosts", "127.0.0.1 localhost testhost\n", 0o644)
	d.write("/etc/resolv.conf", "nameserver 127.0.0.1\n", 0o644)
}

func (h *Host) writeEngines(d *diskWriter, view settings) {
	if h.tools.podman != systemPodman {
		d.render("/usr/local/bin/podman", "podman.sh", view, 0o755)
	}
	if refusesCgroups(h.opts.Podman) {
		d.render("/usr/local/bin/podman", "podman-v2.sh", view, 0o755)
		d.write("/etc/containers/containers.conf.d/v2.conf", "[containers]\npids_limit = 0\n", 0o644)
	}
	d.render("/etc/containers/containers.conf", "containers.conf", view, 0o644)
	d.write("/etc/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`, 0o644)
}

// hideIptables puts an overlay's mark of a deleted file in the place of each of its programs.
func (h *Host) hideIptables(d *diskWriter) {
	d.mkdir("/usr/sbin")
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, backEnd := range []string{"", "-nft", "-legacy"} {
			for _, verb := range []string{"", "-save", "-restore"} {
				path := h.DiskPath("/usr/sbin/" + family + backEnd + verb)
				d.do(func() error { return errors.Join(os.RemoveAll(path), unix.Mknod(path, unix.S_IFCHR, 0)) })
			}
		}
	}
	d.write("/etc/docker/daemon.json", dockerSettingsWithoutIptables(h.opts.Docker), 0o644)
}

func (h *Host) writeNomad(d *diskWriter, view settings) {
	d.link("/usr/local/bin/nomad", h.tools.nomad)
	d.mkdir("/opt/nomad/plugins")
	if h.tools.podmanDriver != "" {
		d.link("/opt/nomad/plugins/nomad-driver-podman", h.tools.podmanDriver)
	}
	d.render("/etc/nomad.d/10-testhost.hcl", "client.hcl", view, 0o644)
	if h.opts.AgentConfig != "" {
		d.write("/etc/nomad.d/20-extra.hcl", h.opts.AgentConfig, 0o644)
	}
	d.render(CNIPath+"/bridge", "bridge.sh", view, 0o755)
	for _, source := range cniPlugins {
		if plugin := filepath.Base(source); plugin != "bridge" {
			d.link(CNIPath+"/"+plugin, filepath.Join(h.tools.cniPlugins, plugin))
		}
	}
	// Nomad 1.5 has no bridge networking unless it finds the module in a list.
	d.do(func() error {
		var kernel unix.Utsname
		err := unix.Uname(&kernel)
		d.write("/usr/lib/modules/"+unix.ByteSliceToString(kernel.Release[:])+"/modules.builtin", "kernel/net/bridge/bridge.ko\n", 0o644)
		return err
	})
}

func render(name string, view settings) (string, error) {
	templates, err := template.ParseFS(files, "files/templates/*")
	if err != nil {
		return "", err
	}
	var text bytes.Buffer
	if err := templates.ExecuteTemplate(&text, name, view); err != nil {
		return "", fmt.Errorf("render %s: %w", name, err)
	}
	return text.String(), nil
}

// diskWriter writes files below root until the first error, which it keeps.
type diskWriter struct {
	root string
	err  error
}

func (d *diskWriter) do(step func() error) {
	if d.err == nil {
		err := step()
		d.err = errors.Join(d.err, err)
	}
}

func (d *diskWriter) mkdir(path string) {
	d.do(func() error { return os.MkdirAll(filepath.Join(d.root, path), 0o755) })
}

func (d *diskWriter) write(path, text string, mode fs.FileMode) {
	d.mkdir(filepath.Dir(path))
	d.do(func() error { return os.WriteFile(filepath.Join(d.root, path), []byte(text), mode) })
}

func (d *diskWriter) link(path, target string) {
	d.mkdir(filepath.Dir(path))
	d.do(func() error { return os.Symlink(target, filepath.Join(d.root, path)) })
}

func (d *diskWriter) render(path, name string, view settings, mode fs.FileMode) {
	d.do(func() error {
		text, err := render(name, view)
		if err == nil {
			d.write(path, text, mode)
		}
		return err
	})
}
