package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/journal"

	"reaper/internal/config"
	"reaper/internal/report"
)

func (env Environment) complain(message string) {
	_, _ = fmt.Fprintln(env.stderrAt(journal.PriErr), "reaper:", report.Text(message)) // There is nowhere else to say it.
}

func (env Environment) logger(settings *config.Settings) *slog.Logger {
	handler := func(priority journal.Priority) slog.Handler {
		options := &slog.HandlerOptions{Level: settings.LogLevel}
		if settings.LogFormat == "json" {
			return slog.NewJSONHandler(env.stderrAt(priority), options)
		}
		return slog.NewTextHandler(env.stderrAt(priority), options)
	}
	if !env.StderrIsJournal {
		return slog.New(handler(journal.PriInfo))
	}
	return slog.New(slog.NewMultiHandler(
		band{handler(journal.PriDebug), slog.LevelDebug}, band{handler(journal.PriInfo), slog.LevelInfo},
		band{handler(journal.PriWarning), slog.LevelWarn}, band{handler(journal.PriErr), slog.LevelError},
	))
}

// stderrAt is standard error for lines of one priority, which the journal reads from a prefix.
func (env Environment) stderrAt(priority journal.Priority) io.Writer {
	if !env.StderrIsJournal {
		return env.Stderr
	}
	return prefixed{env.Stderr, priority}
}

// prefixed takes one whole line in each write.
type prefixed struct {
	to       io.Writer
	priority journal.Priority
}

func (p prefixed) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(p.to, "<%d>%s", p.priority, line)
	if errors.Is(err, syscall.EPIPE) { // The stream ends for good when journald is stopped, but its socket comes back.
		err = journal.Send(strings.TrimSuffix(string(line), "\n"), p.priority, nil)
	}
	return len(line), err
}

// band is a handler for just one level.
type band struct {
	slog.Handler
	level slog.Level
}

func (b band) Enabled(ctx context.Context, level slog.Level) bool {
	return level == b.level && b.Handler.Enabled(ctx, level)
}

func (b band) WithAttrs(attrs []slog.Attr) slog.Handler {
	return band{b.Handler.WithAttrs(attrs), b.level}
}
func (b band) WithGroup(name string) slog.Handler { return band{b.Handler.WithGroup(name), b.level} }
