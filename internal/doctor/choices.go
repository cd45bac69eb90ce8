package doctor

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"reaper/internal/config"
	"reaper/internal/inventory"
)

// switchChecks says which switches are on, and whether reaper acts at all.
func switchChecks(settings *config.Settings) []Check {
	var on, off []string
	for _, s := range settings.Switches() {
		if s.On {
			on = append(on, strings.TrimSuffix("--"+s.Name+"="+s.Value, "=true"))
		} else {
			off = append(off, "--"+s.Name)
		}
	}
	list := func(flags []string) string { return cmp.Or(strings.Join(flags, " "), "none") }
	mode := Check{OK, "mode", "act", ""}
	if settings.DryRun {
		mode = Check{Warning, "mode", "observe: reaper changes nothing, because of " + settings.Origin("dry-run"), "unset it to let reaper act"}
	}
	return []Check{mode, {OK, "switches", "on: " + list(on) + "; off: " + list(off), ""}}
}

// tokenFileChecks warns if users other than its owner can read the file that holds the token.
func tokenFileChecks(settings *config.Settings) []Check {
	path := settings.TokenPath()
	if strings.HasSuffix(settings.Origin("token"), " in "+settings.EnvFile) {
		path = settings.EnvFile
	}
	// A file that cannot be read has failed the token's check.
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm()&0o044 == 0 {
		return nil
	}
	return []Check{{Warning, "token file", fmt.Sprintf("%s has mode %04o, so others can read the token", path, info.Mode().Perm()),
		run("chmod 600 " + shellescape.Quote(path))}}
}

// keepChecks warns of each pattern that matches nothing on this host, as a misspelt one would.
func keepChecks(patterns []string, s *inventory.Snapshot) []Check {
	names, ids := namesOn(s)
	var checks []Check
	for _, pattern := range slices.Compact(slices.Sorted(slices.Values(patterns))) {
		named := slices.ContainsFunc(names, func(name string) bool { return inventory.MatchesName(pattern, name) })
		identified := len(pattern) >= 8 && slices.ContainsFunc(ids, func(id string) bool { return strings.HasPrefix(id, pattern) })
		if !named && !identified {
			checks = append(checks, Check{Warning, "keep", fmt.Sprintf("the pattern %s matches no container, task, job or ID here", pattern),
				"check its spelling, unless it is meant for other hosts; a pattern must match a whole name"})
		}
	}
	return checks
}

// namesOn lists all that a pattern to keep is tried on.
func namesOn(s *inventory.Snapshot) (names, ids []string) {
	allocation := func(id inventory.AllocID, a inventory.Allocation) {
		names, ids = append(names, a.Job.ID, a.Job.Name), append(ids, string(id))
		for task := range a.Tasks {
			names = append(names, task)
		}
	}
	for id, a := range s.Listed {
		allocation(id, a)
	}
	for id, w := range s.Witnesses {
		allocation(id, w.Allocation)
	}
	for id := range s.Traces {
		ids = append(ids, string(id))
	}
	for _, c := range s.Containers {
		identity := inventory.Identify(c, s.Agent.AllocDirs)
		names, ids = append(names, c.Name, identity.Task, c.Job.ID, c.Job.Name), append(ids, c.ID, string(identity.Alloc))
	}
	return names, ids
}
