package main

import (
	"go/build"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const ours = "reaper/internal/"

func importDir(t *testing.T, name string) *build.Package {
	pkg, err := build.ImportDir("../../internal/"+name, 0)
	if err != nil {
		t.Fatal(err)
	}
	return pkg
}

// These rules are what make the policy pure, and observation unable to change anything.
func TestImportRules(t *testing.T) {
	readers := []string{"inventory", "limit"}
	for name, allowed := range map[string][]string{
		"inventory": nil, "limit": nil, "policy": {"inventory"}, "host": {"inventory"}, "store": readers,
		"nomad": readers, "nomad/agentconfig": readers, "nomad/state": readers, "cni": readers,
		"runtime/docker": readers, "runtime/podman": readers, "runtime": {"inventory", "runtime/docker", "runtime/podman"},
		"observe": {"inventory", "policy"}, "sweep": {"inventory", "policy", "observe"},
	} {
		pure := slices.Contains([]string{"inventory", "policy", "observe", "sweep"}, name)
		for _, path := range importDir(t, name).Imports {
			other, isOurs := strings.CutPrefix(path, ours)
			root, _, _ := strings.Cut(path, "/")
			reachesOut := slices.Contains([]string{"os", "net", "log", "syscall", "github.com"}, root) && path != "github.com/docker/go-units"
			if isOurs && !slices.Contains(allowed, other) || pure && reachesOut {
				t.Errorf("%s must not import %s", name, path)
			}
		}
	}
}

// linked lists our packages that the binary holds.
func linked(t *testing.T) []string {
	names := []string{"cli"}
	for i := 0; i < len(names); i++ {
		for _, path := range importDir(t, names[i]).Imports {
			if name, isOurs := strings.CutPrefix(path, ours); isOurs && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// changes matches the calls that signal, unmount, delete, run a CNI plugin, or get an engine's controls.
var changes = regexp.MustCompile(`\.Control\(\)|\b(os|unix|syscall)\.(Remove|Rename|Unlink|Rmdir|Unmount|Mount|Kill|PidfdSendSignal|WriteFile|Truncate)\w*\(` +
	`|\.(AddNetwork|DelNetwork|LinkDel|ExecPlugin)\w*\(`)

func TestOnlyOnePackageCanChangeTheHost(t *testing.T) {
	for _, name := range linked(t) {
		pkg := importDir(t, name)
		if name != "cli" && slices.Contains(pkg.Imports, ours+"change") {
			t.Errorf("%s must not import package change", name)
		}
		var calls []string
		for _, file := range pkg.GoFiles {
			source, err := os.ReadFile(filepath.Join(pkg.Dir, file))
			if err != nil {
				t.Fatal(err)
			}
			calls = append(calls, changes.FindAllString(string(source), -1)...)
		}
		switch name {
		case "change":
			if len(calls) == 0 {
				t.Error("the pattern matches nothing in package change")
			}
		case "store", "nomad/state": // These delete only files that reaper itself has made.
		default:
			if len(calls) > 0 {
				t.Errorf("%s has the calls %q, which belong in package change", name, calls)
			}
		}
	}
}
