// Package audit writes every change to the host to the system log under the tag "reaper",
// once as intent and once as outcome, so that "journalctl -t reaper" tells who removed what and why.
package audit

import (
	"cmp"
	"log/slog"
	"log/syslog"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"

	"reaper/internal/sweep"
)

const tag = "reaper"

// Log is the audit log of one command.
type Log struct {
	command string
	user    func() string
	// fallback takes the entries where there is neither a journal nor a syslog.
	fallback *slog.Logger
}

// New makes the log of a command, such as "sweep". It opens nothing until the first entry.
func New(command string, fallback *slog.Logger) *Log {
	return &Log{command: command, user: sync.OnceValue(invoker), fallback: fallback}
}

// Record writes one step.
func (l *Log) Record(step sweep.Step) {
	entry := l.Entry(step)
	priority := journal.PriNotice
	if step.Status() == sweep.Failed {
		priority = journal.PriErr
	}
	fields := map[string]string{"SYSLOG_IDENTIFIER": tag}
	for _, f := range entry.Fields {
		fields["REAPER_"+strings.ToUpper(f.Name)] = f.Value
	}
	if journal.Send(entry.String(), priority, fields) == nil {
		return
	}
	if writer, err := syslog.New(syslog.LOG_DAEMON|syslog.Priority(priority), tag); err == nil {
		defer func() { _ = writer.Close() }()
		if _, err := writer.Write([]byte(entry.String())); err == nil {
			return
		}
	}
	l.fallback.Warn("no system log takes the audit entry", "entry", entry.String())
}

// invoker names the user that reaper runs as, and the person behind sudo or su.
func invoker() string {
	name := func(uid string) string {
		if account, err := user.LookupId(uid); err == nil {
			return account.Username
		}
		return "uid " + uid
	}
	running := name(strconv.Itoa(os.Getuid()))
	var login string
	// The kernel's record of who logged in, which is all ones for a service.
	if uid, err := os.ReadFile("/proc/self/loginuid"); err == nil && string(uid) != "4294967295" {
		login = name(string(uid))
	}
	if person := cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("DOAS_USER"), login); person != "" && person != running {
		return person + " as " + running
	}
	return running
}
