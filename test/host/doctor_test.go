package host_test

import (
	"regexp"

	"github.com/hashicorp/nomad/api"
)

// firstPolicy is the policy that was shipped before there was a pause variable.
const firstPolicy = `namespace "*" { capabilities = ["read-job"] }
node { policy = "read" }`

// expectChecks runs doctor, and looks for a line that starts with each of the texts.
func (h *host) expectChecks(lines ...string) {
	h.t.Helper()
	output := regexp.MustCompile(` +`).ReplaceAllString(h.reaper(complete, "doctor").Stdout, " ")
	for _, line := range lines {
		h.expectText("doctor", output, "\n"+line)
	}
}

// No setting names the token's file here.
func doctorChecksTheInstallation(h *host) {
	h.write(envFile, "REAPER_KEEP=ledger,legder\n")
	secret, err := h.NewToken(h.ctx, "first-release", firstPolicy)
	h.must(err)
	h.write(serviceToken, secret)
	h.expectChecks("token ok from "+serviceToken, "token file warn", "fleet pause warn out of reach",
		"daemon warn", "prestart warn", "journal warn", "keep warn the pattern legder")

	h.issueToken("current")
	h.startService()
	h.installDropIn()
	h.undo("rm -r /etc/systemd/system/nomad.service.d; systemctl disable reaper")
	h.expectChecks("fleet pause ok", "daemon warn reaper.service is active, but", "prestart ok")

	h.shell("systemctl enable reaper; journalctl --flush")
	_, _, err = h.Server().Variables().Create(&api.Variable{Path: "reaper/paused", Items: api.VariableItems{"why": "an upgrade"}}, nil)
	h.must(err)
	h.expectChecks("fleet pause warn the variable reaper/paused is set", "daemon ok", "journal ok")
	_, err = h.Server().Variables().Delete("reaper/paused", nil)
	h.must(err)
	h.expectChecks("fleet pause ok")
}
