// Package host reads the machine itself: processes, cgroups, network namespaces, mounts and
// directories. It changes nothing.
package host

import (
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// AgentProcess is a running "nomad agent".
type AgentProcess struct {
	PID int
	// Args are the arguments after "agent", and Dir is where relative ones start from.
	Args    []string
	Dir     string
	Started time.Time
	// UID is the user that it runs as.
	UID int
	// Trusted reports that it runs as root or as reaper's own user. Anyone can start a process of
	// that name, and the configuration names the CNI plugins that reaper runs as root.
	Trusted bool
}

// forkedWithoutExec is the kernel's flag PF_FORKNOEXEC.
const forkedWithoutExec = 0x40

// Agents lists the Nomad agents of this host, without those that run inside containers.
func Agents() ([]AgentProcess, error) { return new(Scanner).Agents() }

// Agents lists the Nomad agents of this host, without those that run inside containers. It reads
// every process's name afresh, which spares the next Running from doing so.
func (s *Scanner) Agents() ([]AgentProcess, error) {
	named, err := s.names.nomads(true)
	if err != nil {
		return nil, err
	}
	var agents []AgentProcess
	for _, pid := range named {
		if command, _ := subcommand(pid); command != "agent" {
			continue
		}
		// A process that cannot be read has ended meanwhile.
		p, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		// Between fork and exec, a child of the agent has the agent's arguments. The flag is read
		// first, because the arguments change before it does.
		if stat, err := p.Stat(); err != nil || stat.Flags&forkedWithoutExec != 0 {
			continue
		}
		args, err := readStrings(pid, "cmdline")
		if err != nil || len(args) < 2 || args[1] != "agent" || differs(pid, "root") || differs(pid, "ns/pid") {
			continue
		}
		status, err := p.NewStatus()
		if err != nil {
			continue
		}
		dir, _ := p.Cwd()
		uid := int(status.UIDs[0])
		agents = append(agents, AgentProcess{
			PID: p.PID, Args: args[2:], Dir: dir, Started: started(p.PID), UID: uid, Trusted: uid == 0 || uid == os.Geteuid(),
		})
	}
	return agents, nil
}

// Alive reports whether the process still runs, rather than another with its ID.
func (p AgentProcess) Alive() bool {
	named, _ := readNamedNomad(p.PID)
	return !p.Started.IsZero() && named && started(p.PID).Equal(p.Started)
}

// Getenv reads a variable that the agent was started with. It is empty if unset or unreadable.
// The environment is not kept, since it may hold tokens.
func (p AgentProcess) Getenv(name string) string {
	environment, _ := os.ReadFile(procPath(p.PID, "environ"))
	for entry := range strings.SplitSeq(string(environment), "\x00") {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// differs reports whether a link under /proc is known to lead elsewhere for pid than for reaper.
func differs(pid int, link string) bool {
	same, err := sameAsOurs(pid, link)
	return err == nil && !same
}

// started is when the process started, to the second, or zero.
func started(pid int) time.Time {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return time.Time{}
	}
	stat, err := p.Stat()
	if err != nil {
		return time.Time{}
	}
	seconds, err := stat.StartTime()
	if err != nil {
		return time.Time{}
	}
	return time.Unix(int64(seconds)+1, 0).UTC()
}

func inodeOf(info os.FileInfo) uint64 {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Ino
	}
	return 0
}
