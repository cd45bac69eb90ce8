package host_test

import (
	"os"
	"path/filepath"
	"regexp"
)

// ansiblePackages must be on the machine before the host boots.
var ansiblePackages = []string{"ansible-core", "python3-apt"}

// ansibleSetsTheHostUp runs the shipped playbook inside the host, which serves the deb to itself.
func ansibleSetsTheHostUp(h *host, deb string) {
	h.must(os.CopyFS(h.DiskPath("/opt/ansible"), os.DirFS("../../contrib/ansible")))
	h.run("systemd-run", "--unit=files", "busybox", "httpd", "-f", "-p", "127.0.0.1:8000", "-h", filepath.Dir(deb))
	h.undo("systemctl stop files")
	// /var/cache is the machine's.
	h.write("/etc/apt/apt.conf.d/cache", `Dir::Cache "/opt/apt";`)
	h.run("mkdir", "-p", "/opt/apt/archives/partial", "/var/lib/apt/lists/partial")
	h.must(h.WriteFile(h.ctx, "/opt/ansible/inventory.yml", []byte(`
nomad_clients:
  hosts: {localhost: {ansible_connection: local, ansible_python_interpreter: /usr/bin/python3, ansible_pipelining: true}}
  vars:
    reaper_package: http://127.0.0.1:8000/`+filepath.Base(deb)+`
    reaper_package_checksum: sha256:`+h.run("sha256sum", deb)[:64]+`
    reaper_mode: observe
    reaper_token: 5ec2e7
    reaper_settings: {REAPER_KEEP: [db-*, vault], REAPER_STOP_PROCESSES: false, REAPER_REMOVE_DIRS_AFTER: off, REAPER_KEEP_EXITED: 7d}
`), 0o644))
	play := func(args string) (output, changed string) {
		output = h.shell("cd /opt/ansible; LC_ALL=C.UTF-8 ansible-playbook -v -i inventory.yml playbook.yml " + args + " </dev/null 2>&1 || true")
		return output, regexp.MustCompile(`changed=\d+ +unreachable=0 +failed=\d+`).FindString(output)
	}
	expect := func(args, recap string) string {
		h.t.Helper()
		output, got := play(args)
		if !regexp.MustCompile(recap).MatchString(got) || regexp.MustCompile("5ec2e7").MatchString(output) {
			h.t.Fatalf("want %s, and no token:\n%s", recap, output)
		}
		return output
	}

	expect("", `changed=[1-9].*failed=0`)
	h.expectChecks("daemon ok", "prestart ok", "mode warn observe", "keep db-*,vault", "stop-processes false", "keep-exited 7d")
	h.expectText("the token's file", h.shell("stat --format=%a "+serviceToken+"; cat "+serviceToken), "600\n5ec2e7")
	daemon := h.unitProperty("reaper", "MainPID")
	expect("", `changed=0 .*failed=0`)
	if now := h.unitProperty("reaper", "MainPID"); now != daemon {
		h.t.Errorf("the second run has replaced process %s with %s", daemon, now)
	}
	written := h.run("cat", envFile)
	h.expectText("the failure", expect(`-e '{reaper_settings: {REAPER_GRACE: soon}}'`, `changed=0 .*failed=1`), "REAPER_GRACE")
	h.write(envFile, "REAPER_KEEP=by-hand\n")
	h.expectText("the failure", expect("", `changed=0 .*failed=1`), "reaper_replace_settings")
	h.write(envFile, written+"\n")
	failed := expect(`-e '{reaper_package: "", reaper_settings: {REAPER_DOCKER_HOST: /run/absent.sock}}'`, `failed=1`)
	h.expectText("the failure", failed[len(failed)-600:], "/run/absent.sock")
}
