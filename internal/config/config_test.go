package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"reaper/internal/config"
	"reaper/internal/policy"
)

const secret = "5ec2e700-0000-0000-0000-000000000000"

type env = map[string]string

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "reaper.env")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// load takes flags as "name=value".
func load(t *testing.T, text string, environment env, flags ...string) (*config.Settings, error) {
	t.Helper()
	given := []config.Given{{Name: "env-file", Value: file(t, text)}}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		given = append(given, config.Given{Name: name, Value: value})
	}
	return config.Load(config.Sources|config.Deciding|config.Acting|config.Daemon, given, environment)
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	s, err := load(t,
		"REAPER_GRACE=1s\nREAPER_STUCK_AFTER=1s\nREAPER_MAX_STOPS=1\nREAPER_NOMAD_ADDR=http://file:1\nREAPER_DRY_RUN=true\nREAPER_JSON=true\nREAPER_WEB_LISTEN_ADDRESS=:1",
		env{"REAPER_GRACE": "2s", "REAPER_STUCK_AFTER": "2s", "REAPER_MAX_STOPS": "", "NOMAD_ADDR": "http://env:1", "NOMAD_CACERT": "a", "REAPER_CA_CERT": "b"},
		"grace=3s", "dry-run=false")
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(s.Grace, s.StuckAfter, s.MaxStops, s.NomadAddr, s.CACert, s.DryRun, s.JSON, s.ListenAddress, s.Interval)
	if want := "3s 2s 1 http://env:1 b false false :1 30s\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	origins := []string{s.Origin("grace"), s.Origin("nomad-addr"), s.Origin("max-stops"), s.Origin("interval")}
	if diff := cmp.Diff([]string{"--grace", "NOMAD_ADDR", "REAPER_MAX_STOPS in " + s.EnvFile, ""}, origins); diff != "" {
		t.Error(diff)
	}
}

func TestPatternsToKeepAddUp(t *testing.T) {
	s, err := load(t, "REAPER_KEEP=a,b\nREAPER_KEEP=\"c d\"", env{"REAPER_KEEP": "e, f*"}, "keep=g", "keep=a")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"a", "b", "c", "d", "e", "f*", "g"}, s.Policy().Keep); diff != "" {
		t.Error(diff)
	}
}

func TestTheFileReadsAsPeopleSaveIt(t *testing.T) {
	s, err := load(t, "\ufeffREAPER_KEEP='db-*'\r\n\r\n# a note\r\n  export REAPER_KEEP_EXITED = \"0\" # none\r\nOTHER=x\r\nREAPER_GRACE=5m", nil)
	if err != nil {
		t.Fatal(err)
	}
	if r := s.Policy(); len(r.Keep) != 1 || r.Keep[0] != "db-*" || r.KeepExited == nil || *r.KeepExited != 0 || r.Grace != 5*time.Minute {
		t.Errorf("%+v", r)
	}
}

func TestNomadsVariablesWorkInTheFile(t *testing.T) {
	s, err := load(t, "NOMAD_ADDR=http://a:1\nNOMAD_CACERT=b\nNOMAD_CAPATH=c\nNOMAD_CLIENT_CERT=d\nNOMAD_CLIENT_KEY=e\n"+
		"NOMAD_TLS_SERVER_NAME=f\nNOMAD_SKIP_VERIFY=1\nNOMAD_HTTP_AUTH=g\nNOMAD_NAMESPACE=ignored", nil)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprintln(s.NomadAddr, s.CACert, s.CAPath, s.ClientCert, s.ClientKey, s.TLSServerName, s.TLSSkipVerify, s.BasicAuth); got != "http://a:1 b c d e f true g\n" {
		t.Error(got)
	}
}

func TestBadValuesAreNamed(t *testing.T) {
	for want, test := range map[string]struct{ file, flag string }{
		`--grace: "7days": not a duration`:           {flag: "grace=7days"},
		`--grace: "-1s": must be at least 0s`:        {flag: "grace=-1s"},
		`--interval: "0": must be at least`:          {flag: "interval=0"},
		`--max-stops: "-1": must be a whole number`:  {flag: "max-stops=-1"},
		`--keep: "[" is not a shell pattern`:         {flag: "keep=["},
		`--keep: "^db.*" is not a shell pattern`:     {flag: "keep=^db.*"},
		`--keep: "a|b" is not a shell pattern`:       {flag: "keep=a|b"},
		`--nomad-addr: "nomad:4646": not an address`: {flag: "nomad-addr=nomad:4646"},
		`--nomad-addr: not an address`:               {flag: "nomad-addr=me:" + secret + "@nomad"},
		`--podman-socket: "ssh://h" is not a socket`: {flag: "podman-socket=ssh://h"},
		`--token-file: that is a token`:              {flag: "token-file=" + secret},
		`--keep: "db.*" is not a shell pattern`:      {flag: "keep=db.*"},
		`--keep: the pattern is empty`:               {flag: "keep="},
		`--token-file: that is a token, not`:         {flag: "token-file= " + secret + ".x"},
		`"4649": not an address to listen on`:        {flag: "web.listen-address=4649"},
		`--log-format: "xml": must be text or json`:  {flag: "log-format=xml"},
		`"maybe": must be true or false`:             {file: "REAPER_DRY_RUN=maybe"},
		`line 2: REAPER_KEPP is not a setting`:       {file: "\nREAPER_KEPP=db"},
		`line 1: keep is not a setting`:              {file: "keep=db"},
		`line 1: not of the form NAME=value`:         {file: "NOMAD_TOKEN=\"" + secret},
	} {
		if _, err := load(t, test.file, nil, test.flag); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestANearMissInTheEnvironmentIsRefused(t *testing.T) {
	for name, want := range map[string]string{"REAPER_DRYRUN": "did you mean REAPER_DRY_RUN?", "reaper_keeps": "did you mean REAPER_KEEP?", "REAPER_JMX_PORT": "<nil>"} {
		if _, err := load(t, "", env{name: "1"}); !strings.HasSuffix(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANamedFileMustExist(t *testing.T) {
	_, err := config.Load(config.Sources, nil, env{"REAPER_ENV_FILE": "/nonexistent"})
	if err == nil || !strings.Contains(err.Error(), "/nonexistent") {
		t.Error(err)
	}
}

func TestTheNearestTokenWins(t *testing.T) {
	path := file(t, "\ufefffrom-file\r\n")
	for _, test := range []struct {
		file       string
		env        env
		flag, want string
	}{
		{file: "NOMAD_TOKEN=a", want: "a"},
		{file: "NOMAD_TOKEN=a\nREAPER_TOKEN_FILE=" + path, want: "from-file"},
		{file: "REAPER_TOKEN_FILE=" + path, env: env{"NOMAD_TOKEN": "b"}, want: "b"},
		{env: env{"NOMAD_TOKEN": "b"}, flag: "token-file=" + path, want: "from-file"},
		{flag: "token-file=" + file(t, "Secret ID = "+secret)},
		{flag: "token-file=" + file(t, "\n")},
	} {
		s, err := load(t, test.file, test.env, test.flag)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := s.ReadToken(); got != test.want || (err != nil) != (got == "") || strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestAPasswordLeavesTheAddress(t *testing.T) {
	s, err := load(t, "", env{"NOMAD_ADDR": "https://me:pw@nomad:4646"})
	if err != nil || s.NomadAddr != "https://nomad:4646" || s.BasicAuth != "me:pw" {
		t.Error(s, err)
	}
}

func TestDurations(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]struct {
		length time.Duration
		shown  string
	}{
		"0": {0, "0s"}, "500ms": {time.Second / 2, "500ms"}, "30s": {30 * time.Second, "30s"}, "10m": {10 * time.Minute, "10m"},
		"90s": {90 * time.Second, "1m30s"}, "1.5h": {90 * time.Minute, "1h30m"}, "1d": {day, "24h"},
		"7d": {7 * day, "7d"}, "2w": {14 * day, "14d"}, "1d12h": {36 * time.Hour, "36h"},
	} {
		s, err := load(t, "REAPER_REMOVE_DIRS_AFTER="+text, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := *s.RemoveDirsAfter; got != want.length || config.FormatDuration(got) != want.shown {
			t.Errorf("%s is %s, shown as %s", text, got, config.FormatDuration(got))
		}
	}
}

func TestAllThatLosesNoDataIsOnUnlessTurnedOff(t *testing.T) {
	for file, change := range map[string]func(*policy.Settings){
		"":                             func(*policy.Settings) {},
		"REAPER_REMOVE_DIRS_AFTER=off": func(*policy.Settings) {},
		"REAPER_REMOVE_DIRS_AFTER=0":   func(s *policy.Settings) { s.RemoveDirsAfter = new(time.Duration(0)) },
		"REAPER_STOP_PROCESSES=false":  func(s *policy.Settings) { s.StopProcesses = false },
		"REAPER_REMOVE_SECRETS=false":  func(s *policy.Settings) { s.RemoveSecrets = false },
		"REAPER_REPAIR_NETWORKS=0":     func(s *policy.Settings) { s.RepairNetworks = false },
	} {
		s, err := load(t, file, nil)
		if err != nil {
			t.Fatal(err)
		}
		want := policy.Settings{Grace: time.Minute, StuckAfter: 2 * time.Minute, MaxStops: 25, StopProcesses: true, RemoveSecrets: true, RepairNetworks: true}
		change(&want)
		if diff := cmp.Diff(want, s.Policy()); diff != "" {
			t.Errorf("%q: %s", file, diff)
		}
	}
}
