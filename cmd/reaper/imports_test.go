package main

import (
	"go/build"
	"slices"
	"strings"
	"testing"
)

// These rules are what make the policy pure, and observation unable to change anything.
func TestImportRules(t *testing.T) {
	const ours = "reaper/internal/"
	readers := []string{"inventory", "limit"}
	for name, allowed := range map[string][]string{
		"inventory": nil, "limit": nil, "policy": {"inventory"}, "host": {"inventory"},
		"nomad": readers, "nomad/agentconfig": readers, "nomad/state": readers, "cni": readers,
		"runtime/docker": readers, "runtime/podman": readers, "runtime": {"inventory", "runtime/docker", "runtime/podman"},
		"observe": {"inventory", "policy"}, "sweep": {"inventory", "policy", "observe"},
	} {
		pkg, err := build.ImportDir("../../internal/"+name, 0)
		if err != nil {
			t.Fatal(err)
		}
		pure := slices.Contains([]string{"inventory", "policy", "observe", "sweep"}, name)
		for _, path := range pkg.Imports {
			other, isOurs := strings.CutPrefix(path, ours)
			root, _, _ := strings.Cut(path, "/")
			if isOurs && !slices.Contains(allowed, other) || pure && slices.Contains([]string{"os", "net", "log", "syscall", "github.com"}, root) {
				t.Errorf("%s must not import %s", name, path)
			}
		}
	}
}
