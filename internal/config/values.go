package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"reaper/internal/nomad"
)

// The types here implement pflag.Value, so that a flag, a variable and a line of the file are all
// checked by the same code.

type durationValue struct {
	target *time.Duration
	least  time.Duration
}

func duration(target *time.Duration, initial, least time.Duration) durationValue {
	*target = initial
	return durationValue{target, least}
}

func (durationValue) Type() string { return "duration" }

func (d durationValue) String() string {
	if *d.target == 0 {
		return "0"
	}
	return FormatDuration(*d.target)
}

func (d durationValue) Set(text string) error {
	parsed, err := parseDuration(text)
	switch {
	case err != nil:
		return errors.New("not a duration; write it like 90s, 5m, 24h or 7d")
	case parsed < d.least:
		return fmt.Errorf("must be at least %s", d.least)
	}
	*d.target = parsed
	return nil
}

// parseDuration takes Prometheus' durations, which have days and weeks, and Go's, which have fractions.
func parseDuration(text string) (time.Duration, error) {
	if parsed, err := model.ParseDuration(text); err == nil {
		return time.Duration(parsed), nil
	}
	return time.ParseDuration(text)
}

// optionalDuration is a duration whose target is nil while it is not set.
type optionalDuration struct {
	target **time.Duration
	// unset is the word for that, if it has one.
	unset string
}

func (optionalDuration) Type() string { return "duration" }

func (o optionalDuration) String() string {
	if *o.target == nil {
		return o.unset
	}
	return durationValue{target: *o.target}.String()
}

func (o optionalDuration) Set(text string) error {
	if o.unset != "" && strings.EqualFold(text, o.unset) {
		*o.target = nil
		return nil
	}
	value := durationValue{target: new(time.Duration)}
	err := value.Set(text)
	if err == nil {
		*o.target = value.target
	} else if o.unset != "" {
		err = fmt.Errorf("%w, or %s", err, o.unset)
	}
	return err
}

// FormatDuration writes 1m for 1m0s, 24h for 24h0m0s, and 7d for 168h0m0s.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

type countValue struct{ target *int }

func count(target *int, initial int) countValue {
	*target = initial
	return countValue{target}
}

func (countValue) Type() string     { return "number" }
func (c countValue) String() string { return strconv.Itoa(*c.target) }

func (c countValue) Set(text string) error {
	parsed, err := strconv.Atoi(text)
	if err != nil || parsed < 0 {
		return errors.New("must be a whole number, 0 or more")
	}
	*c.target = parsed
	return nil
}

// percent is a share of the disk, whose target is 0 while it is off.
type percent struct{ target *int }

func (percent) Type() string { return "percent" }

func (p percent) String() string {
	if *p.target == 0 {
		return "off"
	}
	return strconv.Itoa(*p.target)
}

func (p percent) Set(text string) error {
	parsed, err := strconv.Atoi(strings.TrimSuffix(text, "%"))
	if (err != nil || parsed < 1 || parsed > 99) && !strings.EqualFold(text, "off") {
		return errors.New("must be a whole number from 1 to 99, or off")
	}
	*p.target = parsed
	return nil
}

type level struct{ target *slog.Level }

func (level) Type() string     { return "level" }
func (l level) String() string { return strings.ToLower(l.target.String()) }

func (l level) Set(text string) error {
	if l.target.UnmarshalText([]byte(text)) != nil {
		return errors.New("must be debug, info, warn or error")
	}
	return nil
}

type text struct {
	target *string
	kind   string
	check  func(string) error
}

func (t *text) Type() string   { return t.kind }
func (t *text) String() string { return *t.target }

func (t *text) Set(value string) error {
	if err := t.check(value); err != nil {
		return err
	}
	*t.target = value
	return nil
}

// list collects values, which may also be given several at once, joined by commas.
type list struct {
	target *[]string
	kind   string
	check  func(string) error
}

func (l *list) Type() string   { return l.kind }
func (l *list) String() string { return strings.Join(*l.target, ",") }

func (l *list) Set(joined string) error {
	if l.kind == "pattern" {
		// "db* cache*" read as one pattern would keep neither.
		joined = strings.Join(strings.Fields(joined), ",")
	}
	if strings.Trim(joined, ", ") == "" { // As from a shell variable that is not set.
		return fmt.Errorf("the %s is empty", l.kind)
	}
	for value := range strings.SplitSeq(joined, ",") {
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		if l.check != nil {
			if err := l.check(value); err != nil {
				return err
			}
		}
		*l.target = append(*l.target, value)
	}
	return nil
}

// checkPattern also refuses what looks like a regular expression, or a list in some other syntax.
// As a shell pattern it would parse, match nothing, and so keep nothing.
func checkPattern(pattern string) error {
	if _, err := path.Match(pattern, ""); err != nil || strings.HasPrefix(pattern, "^") || strings.Contains(pattern, ".*") ||
		strings.ContainsAny(pattern, "$|(){};\"'“”‘’") {
		return fmt.Errorf("%q is not a shell pattern; write it like db-*, with *, ? and [a-z]", pattern)
	}
	return nil
}

func checkAddress(address string) error {
	_, err := nomad.ParseAddress(address)
	return err
}

// errSecret is an error whose message must not be shown with the value.
var errSecret = errors.New("that is a token, not the path of a file that holds one; use NOMAD_TOKEN")

func checkTokenPath(path string) error {
	// A token is a UUID or a JWT: long, and with no slash.
	if _, err := os.Stat(path); err != nil && len(path) >= 32 && !strings.Contains(path, "/") {
		return errSecret
	}
	return nil
}

func checkSocket(address string) error {
	u, err := url.Parse(address)
	if address == Off || strings.HasPrefix(address, "/") || err == nil && (u.Scheme == "unix" || u.Scheme == "tcp") && u.Host+u.Path != "" {
		return nil
	}
	return fmt.Errorf("%q is not a socket; write it like /run/podman/podman.sock, unix:///path or tcp://host:port", address)
}

func checkListenAddress(address string) error {
	if _, _, err := net.SplitHostPort(address); err != nil && address != Off {
		return errors.New("not an address to listen on; write it like 127.0.0.1:4649 or :4649")
	}
	return nil
}

func checkLogFormat(format string) error {
	if format != "text" && format != "json" {
		return errors.New("must be text or json")
	}
	return nil
}
