package contrib_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestInstall(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds reaper")
	}
	dest := t.TempDir()
	install := func(env ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), repo+"packaging/install")
		cmd.Env = append(append(os.Environ(), "DESTDIR="+dest, "PREFIX=/usr/local", "VERSION=v1.2.3"), env...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
	}
	expect := func(name, text string) {
		t.Helper()
		if !strings.Contains(read(t, dest+name), text) {
			t.Errorf("%s lacks %q", name, text)
		}
	}
	const settings = "/etc/reaper/reaper.env"

	install("INIT=systemd")
	if out, err := exec.CommandContext(t.Context(), dest+"/usr/local/bin/reaper", "version").Output(); !strings.HasPrefix(string(out), "reaper 1.2.3 ") {
		t.Errorf("reaper version: %q, %v", out, err)
	}
	expect("/usr/local/lib/systemd/system/reaper.service", "ExecStart=/usr/local/bin/reaper run")
	expect("/usr/local/share/reaper/nomad.service.d/reaper.conf", "ExecStartPre=-/usr/local/bin/reaper prestart")
	expect("/usr/local/share/zsh/site-functions/_reaper", "#compdef reaper")
	if info, err := os.Stat(dest + settings); err != nil || info.Mode() != 0o600 {
		t.Errorf("%s: %v, %v", settings, info, err)
	}
	if entries, err := os.ReadDir(dest + "/etc"); err != nil || len(entries) != 1 {
		t.Errorf("/etc should have only reaper's settings: %v, %v", entries, err)
	}

	if err := os.WriteFile(dest+settings, []byte("REAPER_KEEP=precious\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	install("INIT=openrc")
	expect(settings, "precious")
	expect("/etc/init.d/reaper", "command=/usr/local/bin/reaper")
}
