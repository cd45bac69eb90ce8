// Package config holds reaper's settings, and where each came from. A flag beats the environment,
// which beats /etc/reaper/reaper.env, which beats what the agent's own configuration says.
package config

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"reaper/internal/policy"
)

// Settings is every setting of every command. An empty one is left to the agent's configuration.
type Settings struct {
	EnvFile   string
	LogFormat string
	LogLevel  slog.Level

	NomadConfig                           []string
	DataDir, StateDir, AllocDir, CNIPath  string
	NomadAddr, TokenFile                  string
	CACert, CAPath, ClientCert, ClientKey string
	TLSServerName                         string
	TLSSkipVerify                         bool
	DockerHost                            string
	PodmanSockets                         []string
	// Token and BasicAuth have no flag, since a command line is there for every user to read.
	Token, BasicAuth string

	policy.Settings

	DryRun, RemoveVolumes bool
	StopTimeout           time.Duration
	SnapshotFile          string

	JSON, Check, Force  bool
	All, FailOnFindings bool
	From, MetricsFile   string
	Deadline, Since     time.Duration

	IgnoreKeep, ScanServices, FailUnlessEmpty bool

	Interval                 time.Duration
	ListenAddress, WebConfig string

	groups  Group
	flags   *pflag.FlagSet
	origins map[string]string
}

// Group is a set of settings that commands share.
type Group uint

// The groups.
const (
	// Sources say where Nomad and the engines are, and Deciding how to judge. Every command that
	// looks at the host has both.
	Sources Group = 1 << iota
	Deciding
	Acting
	// Output is for the commands that can print JSON, and Report for those that run one pass and print it.
	Output
	Report
	Sweep
	Replay
	Prestart
	Daemon
	History
)

// Off is the value of --docker-host or --podman-socket that leaves the engine out.
const Off = "none"

// Flags makes a set of flags for the groups, for parsing a command line and printing help.
func Flags(groups Group) *pflag.FlagSet { return defaults(groups).flags }

// DefaultPolicy returns the settings that the policy goes by if none is given.
func DefaultPolicy() policy.Settings { return defaults(Deciding).Settings }

func defaults(groups Group) *Settings {
	s := &Settings{groups: groups, flags: pflag.NewFlagSet("reaper", pflag.ContinueOnError), origins: map[string]string{}}
	s.flags.SortFlags = false
	// Every default is set, whichever flags the command takes.
	all := pflag.NewFlagSet("all", pflag.ContinueOnError)
	for _, g := range []struct {
		group  Group
		define func(*pflag.FlagSet)
	}{
		{Acting, s.acting}, {Output, s.output}, {Report, s.report}, {Sweep, s.sweep}, {Replay, s.replay}, {Prestart, s.prestart},
		{Daemon, s.daemon}, {History, s.history}, {Deciding, s.deciding}, {Sources, s.sources}, {Sources | History, s.file},
	} {
		if groups&g.group != 0 {
			g.define(s.flags)
		} else {
			g.define(all)
		}
	}
	return s
}

func (s *Settings) acting(f *pflag.FlagSet) {
	f.BoolVar(&s.DryRun, "dry-run", false, "decide and report, but change nothing")
	f.Var(duration(&s.StopTimeout, 0, 0), "stop-timeout", "time that a running task gets to stop (default: its kill_timeout where the servers know it, else the agent's max_kill_timeout)")
	f.BoolVar(&s.RemoveVolumes, "remove-volumes", false, "also delete the anonymous volumes of removed containers")
	f.StringVar(&s.SnapshotFile, "snapshot-file", "", "save what the pass saw in this `file`, for --from; the daemon replaces it after each pass that has something to do")
}

func (s *Settings) output(f *pflag.FlagSet) {
	f.BoolVar(&s.JSON, "json", false, "print one JSON object instead of the table")
}

func (s *Settings) report(f *pflag.FlagSet) {
	f.BoolVar(&s.Check, "check", false, "with --dry-run, exit 3 if there is something to do")
	f.BoolVar(&s.FailOnFindings, "fail-on-findings", false, "exit 4 if there is a finding")
	f.BoolVar(&s.All, "all", false, "show every item and every finding, and spend up to 2s measuring directories")
	f.StringVar(&s.MetricsFile, "metrics-file", "", "write the pass's metrics to this `file`, for node_exporter")
}

func (s *Settings) sweep(f *pflag.FlagSet) {
	f.BoolVar(&s.Force, "force", false, "take your word that the named allocations are dead and this agent's, where this host's own evidence is missing; it never overrules the servers. With a repair, go on without your own rules in NOMAD-ADMIN and FORWARD, or else put the jump to CNI-FORWARD first")
	f.BoolVar(&s.IgnoreKeep, "ignore-keep", false, "let no pattern or label keep the named allocations")
	f.BoolVar(&s.ScanServices, "scan-services", false, "read all of Nomad's services, to find this host's stale registrations of allocations that reaper never saw")
	f.BoolVar(&s.FailUnlessEmpty, "fail-unless-empty", false, "exit 4 while any task, secret, directory or registration of this host remains, and say what clears each")
}

func (s *Settings) replay(f *pflag.FlagSet) {
	f.StringVar(&s.From, "from", "", "read this snapshot `file` instead of the host")
}

func (s *Settings) prestart(f *pflag.FlagSet) {
	f.Var(duration(&s.Deadline, 30*time.Second, time.Second), "deadline", "longest time that prestart may delay Nomad's start")
}

func (s *Settings) daemon(f *pflag.FlagSet) {
	f.Var(duration(&s.Interval, 30*time.Second, time.Millisecond), "interval", "time between passes, give or take a tenth")
	s.ListenAddress = "127.0.0.1:4649"
	f.Var(&text{&s.ListenAddress, "address", checkListenAddress}, "web.listen-address", "address for /metrics and /healthz, or none")
	f.StringVar(&s.WebConfig, "web.config.file", "", "exporter-toolkit `file` that turns on TLS and authentication")
}

func (s *Settings) deciding(f *pflag.FlagSet) {
	f.Var(duration(&s.Grace, time.Minute, 0), "grace", "leave alone what was created, or has finished, less than this long ago")
	f.Var(duration(&s.StuckAfter, 2*time.Minute, 0), "stuck-after", "time that Nomad gets to notice that a container has exited, and to stop an old allocation before that is a finding")
	f.Var(&list{&s.Keep, "pattern", checkPattern}, "keep", "never touch a container, task or job whose name matches this shell pattern, or a container or allocation with this ID; repeatable, and adds to REAPER_KEEP")
	f.Var(optionalDuration{&s.KeepExited, ""}, "keep-exited", "keep exited task containers this long (default: 24h where the agent has gc { container = false }, else 0)")
	f.Var(count(&s.MaxStops, 25), "max-stops", "stop at most this many running tasks in a pass; for the daemon, in an hour")
	f.BoolVar(&s.StopProcesses, "stop-processes", true, "stop the exec, raw_exec, java and qemu tasks of dead allocations; =false leaves them running")
	f.BoolVar(&s.RemoveSecrets, "remove-secrets", true, "empty and unmount the secrets of dead allocations; with =false they stay as long as their directory")
	f.BoolVar(&s.RepairNetworks, "repair-networks", true, "put back what a live allocation has lost of its network; =false only reports it")
	f.Var(optionalDuration{&s.RemoveDirsAfter, "off"}, "remove-dirs-after", "delete a dead allocation's directory once nothing has run there for this long; 0 means at once")
	f.Var(percent{&s.RemoveDirsAbove}, "remove-dirs-above", "while the disk is fuller than this, delete dead allocations' directories without a wait, oldest first")
	f.BoolVar(&s.DeregisterServices, "deregister-services", false, "delete dead allocations' rows from Nomad's service catalogue; the token needs a second policy")
}

func (s *Settings) sources(f *pflag.FlagSet) {
	f.Var(&list{&s.NomadConfig, "path", nil}, "nomad-config", "the agent's configuration file or directory; repeatable (default: the running agent's, else /etc/nomad.d)")
	f.StringVar(&s.DataDir, "data-dir", "", "the agent's data_dir `directory`")
	f.StringVar(&s.StateDir, "state-dir", "", "the `directory` that holds the client's state.db")
	f.StringVar(&s.AllocDir, "alloc-dir", "", "the agent's alloc_dir `directory`")
	f.StringVar(&s.CNIPath, "cni-path", "", "the agent's CNI plugin `directories`, joined by colons")
	f.Var(&text{&s.NomadAddr, "URL", checkAddress}, "nomad-addr", "Nomad's address, or NOMAD_ADDR (default: the agent's own)")
	f.Var(&text{&s.TokenFile, "file", checkTokenPath}, "token-file", "file that holds the ACL token, in place of NOMAD_TOKEN (default: /etc/reaper/token, if it exists)")
	f.StringVar(&s.CACert, "ca-cert", "", "CA certificate `file`, or NOMAD_CACERT (default: the agent's)")
	f.StringVar(&s.CAPath, "ca-path", "", "`directory` of CA certificates, or NOMAD_CAPATH")
	f.StringVar(&s.ClientCert, "client-cert", "", "client certificate `file`, or NOMAD_CLIENT_CERT (default: the agent's)")
	f.StringVar(&s.ClientKey, "client-key", "", "client key `file`, or NOMAD_CLIENT_KEY (default: the agent's)")
	f.StringVar(&s.TLSServerName, "tls-server-name", "", "`name` to expect in Nomad's certificate, or NOMAD_TLS_SERVER_NAME")
	f.BoolVar(&s.TLSSkipVerify, "tls-skip-verify", false, "do not verify Nomad's certificate, or NOMAD_SKIP_VERIFY")
	f.Var(&text{&s.DockerHost, "socket", checkSocket}, "docker-host", "Docker's socket, or none (default: the Docker driver's)")
	f.Var(&list{&s.PodmanSockets, "socket", checkSocket}, "podman-socket", "a Podman socket, or none; repeatable (default: the Podman driver's)")
	s.LogFormat = "text"
	f.Var(&text{&s.LogFormat, "format", checkLogFormat}, "log-format", "format of log lines: text or json")
	f.Var(level{&s.LogLevel}, "log-level", "least level to log: debug, info, warn or error")
}

func (s *Settings) file(f *pflag.FlagSet) {
	f.StringVar(&s.EnvFile, "env-file", "/etc/reaper/reaper.env", "`file` of REAPER_* and NOMAD_* settings")
}

func (s *Settings) history(f *pflag.FlagSet) {
	f.Var(duration(&s.Since, 24*time.Hour, 0), "since", "how far back to go; 0 means all the way, as does naming a job or an allocation")
}

// Origin says where a flag's value came from, or is empty for a default.
func (s *Settings) Origin(flag string) string { return s.origins[flag] }

// Typed reports whether the flag was on the command line, rather than set for every command.
func (s *Settings) Typed(flag string) bool { return strings.HasPrefix(s.Origin(flag), "--") }

// Each visits the command's settings in the order of its help.
func (s *Settings) Each(visit func(name, value string)) {
	s.flags.VisitAll(func(f *pflag.Flag) { visit(f.Name, f.Value.String()) })
}

// Switches gives the value of each setting that decides whether reaper does a kind of thing, and whether it is on.
func (s *Settings) Switches() (all []Switch) {
	names := []string{"remove-dirs-above", "remove-volumes"}
	for _, kind := range policy.Kinds() {
		names = append(names, strings.TrimPrefix(kind.Switch, "--"))
	}
	s.Each(func(name, value string) {
		if slices.Contains(names, name) {
			all = append(all, Switch{name, value, value != "false" && value != "off"})
		}
	})
	return all
}

// Switch is one of the Switches.
type Switch struct {
	Name, Value string
	On          bool
}

// Values has every setting in words, by name.
func (s *Settings) Values() map[string]string {
	values := map[string]string{}
	s.Each(func(name, value string) { values[name] = value })
	return values
}

// Policy returns the settings that the policy goes by.
func (s *Settings) Policy() policy.Settings { return s.Override(s.Settings) }

// Override lays the settings that were given over others, such as a snapshot's. Patterns to keep add up.
func (s *Settings) Override(base policy.Settings) policy.Settings {
	merged := defaults(Deciding)
	merged.Settings = base
	s.Each(func(name, value string) {
		if name != "keep" && s.Origin(name) != "" && merged.flags.Lookup(name) != nil {
			_ = merged.flags.Set(name, value) // The value has been checked.
		}
	})
	merged.Keep = slices.Compact(slices.Sorted(slices.Values(slices.Concat(base.Keep, s.Keep))))
	return merged.Settings
}
