package config

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-envparse"
	"github.com/spf13/pflag"

	"reaper/internal/limit"
)

// Given is one flag of the command line, as typed.
type Given struct{ Name, Value string }

// Variable is the environment variable that stands for a flag.
func Variable(flag string) string {
	return "REAPER_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(flag))
}

// Variables lists the variable of every flag.
func Variables() []string {
	var names []string
	Flags(^Group(0)).VisitAll(func(f *pflag.Flag) { names = append(names, Variable(f.Name)) })
	return names
}

// checkSpelling refuses a near miss, such as REAPER_DRYRUN, which would make for a real sweep.
// Other names pass, since other programs use the prefix too.
func checkSpelling(environment map[string]string) error {
	gist := func(name string) string {
		return strings.TrimSuffix(strings.ReplaceAll(strings.ToUpper(name), "_", ""), "S")
	}
	known := Variables()
	for name := range environment {
		if !strings.HasPrefix(strings.ToUpper(name), "REAPER") || slices.Contains(known, name) {
			continue
		}
		if i := slices.IndexFunc(known, func(right string) bool { return gist(right) == gist(name) }); i >= 0 {
			return fmt.Errorf("%s is not a setting; did you mean %s?", name, known[i])
		}
	}
	return nil
}

// nomadVariable is the variable of Nomad's own CLI that stands for a flag, if there is one.
func nomadVariable(flag string) string {
	return map[string]string{
		"nomad-addr": "NOMAD_ADDR", "ca-cert": "NOMAD_CACERT", "ca-path": "NOMAD_CAPATH",
		"client-cert": "NOMAD_CLIENT_CERT", "client-key": "NOMAD_CLIENT_KEY",
		"tls-server-name": "NOMAD_TLS_SERVER_NAME", "tls-skip-verify": "NOMAD_SKIP_VERIFY",
	}[flag]
}

// layer is one place that settings come from.
type layer struct {
	// values returns what the layer gives a flag, and under which name.
	values func(flag string) (values []string, origin string)
	// variable reads a setting that has no flag.
	variable func(name string) (value, origin string)
}

func commandLine(given []Given) layer {
	return layer{
		values: func(flag string) (values []string, origin string) {
			for _, g := range given {
				if g.Name == flag {
					values = append(values, g.Value)
				}
			}
			return values, "--" + flag
		},
		variable: func(string) (string, string) { return "", "" },
	}
}

// variables makes a layer of variables. One that is empty counts as not set.
func variables(values map[string]string, place string) layer {
	variable := func(name string) (string, string) { return strings.TrimSpace(values[name]), name + place }
	return layer{variable: variable, values: func(flag string) ([]string, string) {
		for _, name := range []string{Variable(flag), nomadVariable(flag)} {
			if value, origin := variable(name); name != "" && value != "" {
				return []string{value}, origin
			}
		}
		return nil, ""
	}}
}

// Load works out a command's settings. It reads the file afresh at every call.
func Load(groups Group, given []Given, environment map[string]string) (*Settings, error) {
	if err := checkSpelling(environment); err != nil {
		return nil, err
	}
	s := defaults(groups)
	layers := []layer{commandLine(given), variables(environment, "")}
	early := []string{"env-file", "from"}
	for _, name := range early {
		if err := s.set(name, layers); err != nil {
			return nil, err
		}
	}

	file, err := readEnvFile(s.EnvFile)
	// A replay changes nothing, and may be run by someone who cannot read this host's settings.
	excused := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) && s.From != ""
	if err != nil && (!excused || s.Origin("env-file") != "") {
		return nil, err
	}
	layers = append(layers, variables(file, " in "+s.EnvFile))

	var failed error
	s.flags.VisitAll(func(f *pflag.Flag) {
		if failed == nil && f.Name != "env-file" && s.Origin(f.Name) == "" {
			failed = s.set(f.Name, layers)
		}
	})
	if failed != nil {
		return nil, failed
	}
	s.setSecrets(layers)
	return s, nil
}

// set takes a flag's value from the first layer that has one. Patterns to keep add up instead,
// so that one typed by hand never lifts the service's.
func (s *Settings) set(name string, layers []layer) error {
	flag := s.flags.Lookup(name)
	if flag == nil {
		return nil
	}
	var origins []string
	for _, l := range layers {
		values, origin := l.values(name)
		for _, value := range values {
			if err := flag.Value.Set(value); err != nil {
				return rejection(flag, origin, value, err)
			}
		}
		if len(values) > 0 {
			if origins = append(origins, origin); name != "keep" {
				break
			}
		}
	}
	s.origins[name] = strings.Join(origins, ", ")
	return nil
}

func rejection(flag *pflag.Flag, origin, value string, err error) error {
	switch _, isList := flag.Value.(*list); {
	case flag.Value.Type() == "bool":
		err = errors.New("must be true or false")
	case isList || errors.Is(err, errSecret) || strings.Contains(value, "@"):
		return fmt.Errorf("%s: %w", origin, err)
	}
	return fmt.Errorf("%s: %q: %w", origin, value, err)
}

// setSecrets takes the token from the first layer that gives either it or a file for it.
func (s *Settings) setSecrets(layers []layer) {
	for _, l := range layers {
		if files, _ := l.values("token-file"); len(files) > 0 {
			break
		}
		if token, origin := l.variable("NOMAD_TOKEN"); token != "" {
			s.Token, s.TokenFile, s.origins["token"], s.origins["token-file"] = token, "", origin, ""
			break
		}
	}
	for _, l := range slices.Backward(layers) {
		if auth, _ := l.variable("NOMAD_HTTP_AUTH"); auth != "" {
			s.BasicAuth = auth
		}
	}
	// A password in the address moves out of it, so that the address is safe to print.
	if u, err := url.Parse(s.NomadAddr); err == nil && u.User != nil {
		password, _ := u.User.Password()
		s.BasicAuth, u.User = u.User.Username()+":"+password, nil
		s.NomadAddr = u.String()
	}
}

func readEnvFile(path string) (map[string]string, error) {
	text, err := limit.ReadText(path, limit.SmallFile)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("read the settings: %w; run reaper as root", err)
	}
	if err != nil {
		return nil, fmt.Errorf("read the settings: %w", err)
	}
	known := Variables()

	// Each line is parsed alone, so that a second REAPER_KEEP adds to the first. A misspelt name
	// is refused. Either, ignored in silence, would cost a container that was meant to be kept.
	settings := map[string]string{}
	for i, line := range bytes.Split(text, []byte("\n")) {
		parsed, err := envparse.Parse(bytes.NewReader(line))
		if err != nil { // The parser's message is left out: it may quote a token.
			return nil, fmt.Errorf("%s, line %d: not of the form NAME=value; check its quotes", path, i+1)
		}
		for name := range maps.Keys(parsed) {
			switch upper := strings.ToUpper(name); {
			case name == Variable("keep"):
				settings[name] = strings.Trim(settings[name]+","+parsed[name], ",")
			case !slices.Contains(known, name) && !strings.HasPrefix(name, "NOMAD_") &&
				(strings.HasPrefix(upper, "REAPER") || slices.Contains(known, Variable(name))):
				return nil, fmt.Errorf("%s, line %d: %s is not a setting; \"reaper help settings\" lists them", path, i+1, name)
			default:
				settings[name] = parsed[name]
			}
		}
	}
	return settings, nil
}

// DefaultTokenFile holds the token if no other is given.
const DefaultTokenFile = "/etc/reaper/token"

// TokenPath is the file that the token is read from, or empty if there is none.
func (s *Settings) TokenPath() string {
	if s.TokenFile != "" || s.Token != "" {
		return s.TokenFile
	}
	if _, err := os.Stat(DefaultTokenFile); err != nil {
		return ""
	}
	return DefaultTokenFile
}

// ReadToken returns the ACL token, if there is one. A token file is read afresh at every call.
func (s *Settings) ReadToken() (string, error) {
	token, origin := s.Token, s.Origin("token")
	if path := s.TokenPath(); path != "" {
		text, err := limit.ReadText(path, limit.SmallFile)
		if err != nil {
			return "", fmt.Errorf("read the token: %w", err)
		}
		token, origin = strings.TrimSpace(string(text)), path
		// The default file may be empty on a cluster without ACLs. One that was named may not.
		if token == "" && s.TokenFile != "" {
			return "", fmt.Errorf("the token file %s is empty; put the token's secret ID in it", origin)
		}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return "", fmt.Errorf("%s must hold the token's secret ID and nothing else", origin)
	}
	return token, nil
}
