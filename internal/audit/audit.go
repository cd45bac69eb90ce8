// Package audit writes every stop, removal and release to the system log under the tag "reaper",
// once as intent and once as outcome, so that "journalctl -t reaper" tells who removed what and why.
package audit

import (
	"cmp"
	"fmt"
	"log/slog"
	"log/syslog"
	"os"
	"os/user"
	"regexp"
	"slices"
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

// Record writes one event.
func (l *Log) Record(event sweep.Event) {
	entry := l.Entry(event)
	priority := journal.PriNotice
	if event.Err != nil {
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

// Field is one fact of an entry.
type Field struct{ Name, Value string }

// Entry is one line of the audit log.
type Entry struct {
	Headline string
	Fields   []Field
}

// String gives the entry on one line. Names are quoted, so that none can forge a line or a field.
func (e Entry) String() string {
	var line strings.Builder
	line.WriteString(e.Headline)
	for _, f := range e.Fields {
		value := strconv.Quote(f.Value)
		if value[1:len(value)-1] == f.Value && f.Value != "" && !strings.ContainsAny(f.Value, " =") {
			value = f.Value
		}
		fmt.Fprintf(&line, " %s=%s", f.Name, value)
	}
	return line.String()
}

// Entry describes an event.
func (l *Log) Entry(event sweep.Event) Entry {
	alloc, decision := event.Allocation, event.Decision()
	object, facts := "container", containerFields(event)
	if n := event.Network; event.Step == sweep.Release {
		object, facts = "network", []Field{{"network", n.Name}, {"interface", n.Interface}, {"addresses", strings.Join(n.Addresses, ",")}}
	}
	phase := []Field{{"phase", "intent"}}
	headline := fmt.Sprintf("about to %s %s", event.Step, object)
	switch {
	case event.Err != nil:
		phase = []Field{{"phase", "outcome"}, {"outcome", "failed"}, {"error", event.Err.Error()}}
		headline = fmt.Sprintf("failed to %s %s", event.Step, object)
	case event.Done:
		done := map[sweep.Step]string{sweep.Stop: "stopped", sweep.Remove: "removed", sweep.Release: "released"}[event.Step]
		phase, headline = []Field{{"phase", "outcome"}, {"outcome", done}}, done+" "+object
	}
	return Entry{Headline: headline, Fields: slices.Concat(facts, []Field{
		{"alloc_id", string(alloc.ID)}, {"job", alloc.Job.Name}, {"namespace", alloc.Job.Namespace},
		{"reason", string(decision.Reason)}, {"evidence", decision.Evidence},
		{"servers", alloc.Witnesses.ServersSay()}, {"client", alloc.Witnesses.ClientSays()},
		{"command", l.command}, {"user", l.user()}, {"step", string(event.Step)},
	}, phase)}
}

// anonymous matches the names that both engines give to anonymous volumes.
var anonymous = regexp.MustCompile(`^[0-9a-f]{64}$`)

func containerFields(event sweep.Event) []Field {
	c := event.Container
	exitCode := "none"
	if c.State.Exited() {
		exitCode = strconv.Itoa(c.ExitCode)
	}
	left := slices.Clone(c.Volumes)
	if event.RemoveVolumes && event.Err == nil {
		left = slices.DeleteFunc(left, anonymous.MatchString)
	}
	return []Field{
		{"name", c.Name}, {"container_id", c.ID}, {"engine", string(c.Engine)}, {"image", c.Image},
		{"state", string(c.State)}, {"exit_code", exitCode}, {"volumes_left", strings.Join(left, ",")},
	}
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
