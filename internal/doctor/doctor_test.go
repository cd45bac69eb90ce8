package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
	"reaper/internal/report"
	"reaper/internal/runtime/podman"
)

// tree makes a directory with empty files in it.
func tree(t *testing.T, files ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, file := range files {
		write(t, filepath.Join(root, file), "", 0o600)
	}
	return root
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode), os.Chmod(path, mode)} {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func load(t *testing.T, text string, mode os.FileMode) *config.Settings {
	t.Helper()
	path := filepath.Join(t.TempDir(), "reaper.env")
	write(t, path, text, mode)
	settings, err := config.Load(^config.Group(0), []config.Given{{Name: "env-file", Value: path}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// expect takes a want of "" to mean no check at all.
func expect(t *testing.T, want string, checks ...Check) {
	t.Helper()
	if got := fmt.Sprint(checks); (want == "") != (len(checks) == 0) || !strings.Contains(got, want) {
		t.Errorf("got %s, want %q", got, want)
	}
}

func TestChecksComeFirstAndDefaultsAreLeftOut(t *testing.T) {
	settings := load(t, "REAPER_GRACE=5m\nNOMAD_TOKEN=5ec2e7", 0o600)
	var out strings.Builder
	if err := (Report{switchChecks(settings), changedSettings(settings, map[string]string{"data-dir": "/data"})}).Write(&out, report.Style{}); err != nil {
		t.Fatal(err)
	}
	var first []string
	for line := range strings.Lines(out.String()) {
		word, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		first = append(first, word)
	}
	if got := strings.Join(first, " "); got != "CHECK mode switches  SETTING grace data-dir token env-file" || strings.Contains(out.String(), "5ec2e7") {
		t.Error(out.String())
	}
}

func TestJSON(t *testing.T) {
	var out strings.Builder
	if err := (Report{Checks: []Check{{OK, "cni", "fine", ""}, failure("token", "refused; renew it", "")}}).WriteJSON(&out, "1.2.3"); err != nil {
		t.Fatal(err)
	}
	const want = `{ "version": 1, "command": "doctor", "reaper": "1.2.3", "ok": false, "checks": [ { "result": "ok", "name": "cni", "detail": "fine" }, ` +
		`{ "result": "fail", "name": "token", "detail": "refused", "fix": "renew it" } ], "settings": [] }`
	if got := strings.Join(strings.Fields(out.String()), " "); got != want {
		t.Error(got)
	}
}

func TestSwitches(t *testing.T) {
	expect(t, "on: --stop-processes --remove-secrets --repair-networks; off: --", switchChecks(load(t, "", 0o600))...)
	expect(t, "on: --stop-processes --repair-networks; off: --", switchChecks(load(t, "REAPER_REMOVE_SECRETS=false", 0o600))...)
	expect(t, "on: --remove-volumes --", switchChecks(load(t, "REAPER_REMOVE_VOLUMES=1", 0o600))...)
	expect(t, "warn mode observe: reaper changes nothing, because of REAPER_DRY_RUN in /", switchChecks(load(t, "REAPER_DRY_RUN=1", 0o600))...)
}

func TestATokenThatOthersCanRead(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	for mode, want := range map[os.FileMode]string{0o600: "", 0o640: "has mode 0640", 0o604: "has mode 0604"} {
		write(t, token, "5ec2e7", mode)
		expect(t, want, tokenFileChecks(load(t, "REAPER_TOKEN_FILE="+token, 0o644))...)
		expect(t, want, tokenFileChecks(load(t, "NOMAD_TOKEN=5ec2e7", mode))...)
	}
}

func TestAPatternThatMatchesNothing(t *testing.T) {
	s := &inventory.Snapshot{
		Containers: []inventory.Container{{ID: "c0ffee00c0ffee00", Name: "db-" + string(sample.ID(1))}},
		Listed:     map[inventory.AllocID]inventory.Allocation{sample.ID(2): {Job: inventory.Job{ID: "backup/periodic-1"}}},
	}
	expect(t, "", keepChecks([]string{"db", "d?-*", "backup", "c0ffee00", string(sample.ID(2))}, s)...)
	for _, pattern := range []string{"bd-*", "back", "c0"} {
		expect(t, "warn keep the pattern "+pattern+" matches no", keepChecks([]string{"db", pattern}, s)...)
	}
}

func TestPodmanShortOfLocks(t *testing.T) {
	expect(t, "ok podman locks s has 2000 free", locksCheck("s", podman.Locks{Free: 2000}))
	expect(t, "warn podman locks s has 0 free; with none it can make no container, and volumes hold 2040", locksCheck("s", podman.Locks{Volumes: 2040}))
}

func TestUnits(t *testing.T) {
	on, off := unit{"ActiveState": "active", "UnitFileState": "enabled"}, unit{"ActiveState": "inactive"}
	expect(t, "ok daemon reaper.service", daemonCheck(on, off))
	expect(t, "ok daemon reaper-sweep.timer", daemonCheck(off, on))
	expect(t, "systemctl enable --now reaper", daemonCheck(off, off))
	expect(t, "warn daemon reaper.service is in the state failed", daemonCheck(unit{"ActiveState": "failed"}, off))
	expect(t, "warn prestart there is no nomad.service", prestartCheck(false, unit{"LoadState": "not-found"}))
	expect(t, "changed on disk", prestartCheck(false, unit{"NeedDaemonReload": "yes"}))
	expect(t, "systemctl enable reaper-prestart", prestartCheck(false, unit{}))
}

func TestOpenRC(t *testing.T) {
	expect(t, "rc-update add reaper", openRCCheck(tree(t, "run/openrc/started/reaper"), "daemon", "reaper"))
	expect(t, "rc-service reaper start", openRCCheck(tree(t, "etc/runlevels/default/reaper"), "daemon", "reaper"))
	expect(t, "ok daemon", openRCCheck(tree(t, "run/openrc/started/reaper", "etc/runlevels/default/reaper"), "daemon", "reaper"))
	expect(t, "ok prestart", openRCCheck(tree(t, "etc/runlevels/default/reaper-prestart"), "prestart", "reaper-prestart"))
}

func TestAJournalThatARebootLoses(t *testing.T) {
	const socket, disk, memory = "run/systemd/journal/socket", "var/log/journal/id/system.journal", "run/log/journal/id/system.journal"
	expect(t, "", journalChecks(tree(t))...)
	expect(t, "ok journal", journalChecks(tree(t, socket, disk))...)
	expect(t, "warn journal", journalChecks(tree(t, socket))...)
	expect(t, "warn journal", journalChecks(tree(t, socket, disk, memory))...)
}
