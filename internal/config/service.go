package config

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Service is how the host's init starts one of reaper's commands.
type Service struct {
	Name      string
	Args      []string
	Variables map[string]string
}

// Heed makes the settings at least as careful as a service's, so that a command typed by hand keeps
// what the service keeps. Patterns to keep add up. Any other setting that the command has from its
// own flags or environment stands.
func (s *Settings) Heed(service Service) error {
	theirs, err := Load(Sources|Deciding|Acting, service.flags(), service.Variables)
	if err != nil {
		return fmt.Errorf("the settings of %s: %w", service.Name, err)
	}
	origin := func(flag string) string { return theirs.Origin(flag) + " of " + service.Name }
	if more := slices.DeleteFunc(theirs.Keep, func(pattern string) bool { return slices.Contains(s.Keep, pattern) }); len(more) > 0 {
		s.Keep = append(s.Keep, more...)
		s.origins["keep"] = strings.TrimPrefix(s.Origin("keep")+", "+origin("keep"), ", ")
	}
	none, never := new(time.Duration), new(time.Duration(1<<63-1))
	careful := map[string]bool{
		// Nobody types prestart, so it follows the service's mode. A sweep by hand is meant to act.
		"dry-run":           s.groups&Prestart != 0 && theirs.DryRun && !s.DryRun,
		"grace":             theirs.Grace > s.Grace,
		"stuck-after":       theirs.StuckAfter > s.StuckAfter,
		"keep-exited":       *cmp.Or(theirs.KeepExited, none) > *cmp.Or(s.KeepExited, none),
		"remove-dirs-after": *cmp.Or(theirs.RemoveDirsAfter, never) > *cmp.Or(s.RemoveDirsAfter, never),
		"remove-dirs-above": cmp.Or(theirs.RemoveDirsAbove, 100) > cmp.Or(s.RemoveDirsAbove, 100),
	}
	for _, other := range theirs.Switches() {
		careful[other.Name] = careful[other.Name] || !other.On && slices.Contains(s.Switches(), Switch{other.Name, "true", true})
	}
	for name, moreCareful := range careful {
		flag, chosen := s.flags.Lookup(name), s.Typed(name) || s.Origin(name) == Variable(name)
		if !moreCareful || flag == nil || chosen || theirs.Origin(name) == "" {
			continue
		}
		if err := flag.Value.Set(theirs.flags.Lookup(name).Value.String()); err != nil {
			return err
		}
		s.origins[name] = origin(name)
	}
	return nil
}

// flags picks reaper's flags from the service's arguments, with variables expanded as systemd does.
func (s Service) flags() (given []Given) {
	var args []string
	for _, arg := range s.Args {
		expanded := []string{os.Expand(arg, func(name string) string { return s.Variables[name] })}
		if strings.HasPrefix(arg, "$") && !strings.HasPrefix(arg, "${") {
			expanded = strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(expanded[0]))
		}
		args = append(args, expanded...)
	}
	known := Flags(^Group(0))
	for i, arg := range args {
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		switch flag := known.Lookup(name); {
		case flag == nil || !strings.HasPrefix(arg, "-"):
		case hasValue || flag.NoOptDefVal != "":
			given = append(given, Given{name, cmp.Or(value, flag.NoOptDefVal)})
		case i+1 < len(args):
			given = append(given, Given{name, args[i+1]})
		}
	}
	return given
}
