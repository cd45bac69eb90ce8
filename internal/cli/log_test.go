package cli

import (
	"log/slog"
	"regexp"
	"strings"
	"testing"

	"reaper/internal/config"
)

func TestLinesForTheJournalCarryTheirPriority(t *testing.T) {
	for journal, want := range map[bool]string{true: "<6>INFO <4>WARN <3>ERROR <3>reaper: no\n", false: "INFO WARN ERROR reaper: no\n"} {
		var stderr strings.Builder
		env := Environment{Stderr: &stderr, StderrIsJournal: journal}
		log := env.logger(&config.Settings{}).With("a", "b")
		for _, level := range []slog.Level{slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError} {
			log.Log(t.Context(), level, "x")
		}
		env.complain("no")
		if got := regexp.MustCompile(`time=\S+ level=|msg=x a=b\n`).ReplaceAllString(stderr.String(), ""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
