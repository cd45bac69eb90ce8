package doctor

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/report"
)

func written(t *testing.T, width int) string {
	t.Helper()
	r := Report{
		Checks: []Check{daemonCheck(unit{"ActiveState": "inactive"}, unit{}), prestartCheck(false, unit{"LoadState": "not-found"}), {OK, "agent", "a\nb", ""}},
		Settings: []Setting{
			{"remove-dirs-after", "24h", "REAPER_REMOVE_DIRS_AFTER in /etc/reaper/reaper.env"},
			{"nomad-config", "/etc/nomad.d/client.hcl, /etc/nomad.d/common.hcl, /etc/nomad.d/docker.hcl", "the agent"},
		},
	}
	var out strings.Builder
	if err := r.Write(&out, report.Style{Width: width}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTheReportFitsTheTerminalAndKeepsCommandsWhole(t *testing.T) {
	const want = `CHECK     RESULT  DETAIL
daemon    warn    reaper.service is not running, so nothing is removed until you
                  run a sweep
                  fix: run "systemctl enable --now reaper"
prestart  warn    there is no nomad.service to check
                  fix: give the unit that starts Nomad the line
                       "ExecStartPre=-/usr/bin/reaper prestart"
agent     ok      a\nb

SETTING            VALUE                     FROM
remove-dirs-after  24h                       REAPER_REMOVE_DIRS_AFTER in
                                             /etc/reaper/reaper.env
nomad-config       /etc/nomad.d/client.hcl, /etc/nomad.d/common.hcl,
                   /etc/nomad.d/docker.hcl
                                             the agent
`
	if diff := cmp.Diff(want, written(t, 80)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestWithoutATerminalNothingIsWrapped(t *testing.T) {
	if text := written(t, 0); strings.Count(text, "\n") != 10 {
		t.Errorf("want a line for each header, check, fix and setting, and an empty one:\n%s", text)
	}
}
