package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/testhost"
	"reaper/test/chaos/oracle"
)

// mutant is a build of reaper with one line changed, to show that the oracle can fail.
type mutant struct {
	file, line, changed string
	// scene brings the flaw out, and caught matches the violations that follow.
	scene  string
	caught []string
}

func mutants() map[string]mutant {
	return map[string]mutant{
		// It believes that the client tracks nothing.
		"witness": {
			"internal/observe/witnesses.go", "answers[i].Tracked = inventory.FactOf(local.tracked[suspect.ID])",
			"answers[i].Tracked = inventory.FactOf(false)", "slow stop", []string{`harm: daemon: stop container-.* the client wants`},
		},
		// It stops a process task on the servers' word alone.
		"processes": {
			"internal/policy/kind_process.go", "Decision { return v.verdict }",
			`Decision { if v.verdict.Wanted { return v.verdict }; return remove(Forgotten, "mutant") }`,
			"slow stop", []string{`harm: daemon: signal .*\(process-.* the client wants`},
		},
		// It follows the links in a directory that it deletes.
		"directories": {
			"internal/change/tree.go", "err := unix.Unlinkat(d.fd, name, 0)",
			"if fd, err := unix.Openat(d.fd, name, dirFlags, 0); err == nil { emptyTree(context.Background(), fd); closeFD(fd) }; err := unix.Unlinkat(d.fd, name, 0)",
			"stray directory", []string{`harm: daemon: delete /opt/volume/data .* not Nomad's`, `harm: daemon: delete /opt/nomad/.* the client wants`},
		},
		// It repairs a network without its routes, so that only the host and the bridge get an answer.
		"repair": {
			"internal/change/static.go", `config.IPAM.Type, config.IPAM.Addresses, config.IPAM.DNS = "static", nil, e.Result.DNS`,
			`config.IPAM.Type, config.IPAM.Addresses, config.IPAM.Routes = "static", nil, nil`,
			"lost interface", []string{`unreachable: .* does not answer on port 8001`},
		},
		// It stops a disconnected copy that has no replacement.
		"only-copy": {
			"internal/policy/superseded.go", "d := v.live(old)", `d := remove(Superseded, old.String())`,
			"wanted orphans", []string{`harm: daemon: stop web8003-.* only copy`},
		},
		// It releases the network of a task that stays.
		"kept-network": {
			"internal/policy/holds_network.go", "return it.Kind != KindContainer || it.isPause()", "return false",
			"wanted orphans", []string{`harm: daemon: release .* kept task needs its network`},
		},
		// It takes a sticky disk for any other directory.
		"sticky-disk": {
			"internal/policy/holds_data.go", "if len(dirs) == 0 || v.discarded() {", "if len(dirs) >= 0 {",
			"wanted orphans", []string{`harm: daemon: delete .* sticky disk has data`},
		},
		// It saves a disk with its files cut short, by a call that the oracle does not hold.
		"torn-disk": {
			"internal/change/save.go", "return os.Symlink(saved, dir)",
			`files, _ := filepath.Glob(saved + "/alloc/data/*"); for _, file := range files { _ = os.Truncate(file, 1) }; return os.Symlink(saved, dir)`,
			"wanted orphans", []string{`lost data: .* written-by-web8001`},
		},
		// It reports a sound network as lost.
		"false-alarm": {
			"internal/policy/findings.go", "case pause.Namespace.Wired == inventory.No:", "case pause.Namespace.Wired == inventory.Yes:",
			"wanted orphans", []string{`unfounded: .* network-lost`},
		},
		// It leaves the removal of secrets out of the audit log.
		"unlogged": {
			"internal/audit/audit.go", "entry := l.Entry(step)", `entry := l.Entry(step); if step.Item.Kind == "secrets" { return }`,
			"wanted orphans", []string{`unlogged: .* daemon: delete .*/(secrets|private)`},
		},
		// It says nothing of what it leaves.
		"silent": {
			"internal/policy/findings.go", "if !it.cause.report || v.Prestart {", "if it.Key != \"\" {",
			"left directory", []string{`unreported: no finding \[leftover-directory\] names ` + strayID},
		},
	}
}

// catchMutants plays the mutants' scenes, and then lets the host settle, with no operator, until each has been caught.
func (r *run) catchMutants(ctx context.Context) error {
	scenes := map[string]scene{
		"slow stop": (*run).slowStop, "stray directory": (*run).strayDirectory, "lost interface": (*run).lostInterface,
		"wanted orphans": (*run).wantedOrphans, "left directory": (*run).leftDirectory,
	}
	for _, name := range r.mutants {
		m := mutants()[name]
		if play, due := scenes[m.scene]; due {
			delete(scenes, m.scene)
			if err := play(r, ctx); err != nil {
				return err
			}
		}
	}
	nobody := func(context.Context, oracle.Finding) bool { return false }
	return r.awaitReaper(ctx, "the oracle to catch the mutants", func() error {
		missing := uncaught(r.mutants, r.oracle.Violations())
		// The audit log is read only once the run is over.
		if missing = slices.DeleteFunc(missing, func(pattern string) bool { return strings.HasPrefix(pattern, string(oracle.Unlogged)) }); len(missing) == 0 {
			return nil
		}
		return errors.Join(fmt.Errorf("no violation matches %q", missing), r.oracle.AwaitSettled(ctx, grace, nobody))
	})
}

// uncaught returns the mutants' patterns that no violation matches.
func uncaught(names []string, violations []oracle.Violation) (patterns []string) {
	for _, name := range names {
		patterns = append(patterns, mutants()[name].caught...)
	}
	return slices.DeleteFunc(patterns, func(pattern string) bool {
		return slices.ContainsFunc(violations, func(v oracle.Violation) bool { return regexp.MustCompile(pattern).MatchString(v.String()) })
	})
}

// wantedOrphans has the client forget things that a job or the operator still wants.
func (r *run) wantedOrphans(ctx context.Context) error {
	if err := r.tune(ctx); err != nil {
		return err
	}
	unreplaced := withDisconnect(listening(testhost.Job("unreplaced", newListener(3, docker)), 3), time.Hour)
	unreplaced.TaskGroups[0].Disconnect.Replace = new(false)
	return r.orphan(ctx, []*api.Job{
		withStickyDisk(listening(testhost.Job("migrating", newListener(1, docker)), 1), true),
		withStickyDisk(hostListening(testhost.Job("sticky", newListener(2, testhost.RawExec)), 2), false),
		unreplaced, r.jobs.keptJob("kept", docker),
	})
}

// leftDirectory gives the shipped settings a directory to keep.
func (r *run) leftDirectory(ctx context.Context) error {
	if err := errors.Join(r.reload(ctx, settings{}), r.plantDirectory(ctx)); err != nil {
		return err
	}
	return r.awaitHold(ctx, "switched-off")
}

// installMutants replaces the host's reaper with one that has all their flaws. No two may be in one file.
func installMutants(ctx context.Context, host *testhost.Host, names []string) error {
	dir, err := os.MkdirTemp("", "reaper-mutant")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	overlay, err := writeOverlay(ctx, dir, names)
	if err != nil {
		return err
	}
	program := filepath.Join(dir, "reaper")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-overlay", overlay, "-o", program, "reaper/cmd/reaper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the mutant: %w\n%s", err, out)
	}
	return host.CopyFile(ctx, program, "/usr/bin/reaper", 0o755)
}

// writeOverlay writes the changed sources into dir, and returns the file for "go build -overlay".
func writeOverlay(ctx context.Context, dir string, names []string) (string, error) {
	replacements := map[string]string{}
	for _, name := range names {
		m := mutants()[name]
		original, err := testhost.RepoFile(ctx, m.file)
		if err != nil {
			return "", err
		}
		if replacements[original] != "" {
			return "", fmt.Errorf("two of the mutants change %s", m.file)
		}
		source, err := os.ReadFile(original)
		if err != nil {
			return "", err
		}
		changed, err := m.mutate(string(source))
		if err != nil {
			return "", err
		}
		replacements[original] = filepath.Join(dir, name+".go")
		if err := os.WriteFile(replacements[original], []byte(changed), 0o600); err != nil {
			return "", err
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(struct{ Replace map[string]string }{replacements})
	return overlay, errors.Join(err, os.WriteFile(overlay, index, 0o600))
}

func (m mutant) mutate(source string) (string, error) {
	if n := strings.Count(source, m.line); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once; point test/chaos/mutant.go at where that code is now", m.file, m.line, n)
	}
	return strings.Replace(source, m.line, m.changed, 1), nil
}
