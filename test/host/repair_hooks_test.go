package host_test

import (
	"os"
	"strings"

	"github.com/gofrs/flock"

	"reaper/internal/testhost"
)

const (
	hookDir = "/opt/hooks"
	// anyAlloc stands for an allocation whose ID is not known yet.
	anyAlloc = "any"
)

// hookedPlugin logs each call of a plugin, and runs each hook at most once.
const hookedPlugin = `#!/bin/sh
plugin=${0##*/}
[ -n "$CNI_CONTAINERID" ] || exec /opt/cni/real/$plugin
hook() {
	for alloc in $CNI_CONTAINERID ` + anyAlloc + `; do
		hook=` + hookDir + `/$1-$plugin-$CNI_COMMAND-$alloc
		if [ -e $hook ] && mv $hook $hook.reached; then . $hook.reached; fi
	done
}
read caller </proc/$PPID/comm
echo "$caller $CNI_COMMAND $CNI_CONTAINERID" >>` + hookDir + `/calls
hook before
/opt/cni/real/$plugin || exit
hook after
`

// hookPlugins wraps the plugins of the bridge network, for the agent and for reaper alike.
func (h *host) hookPlugins() {
	h.t.Helper()
	h.shell("mkdir /opt/cni/real " + hookDir + "; touch " + hookDir + "/calls")
	for _, plugin := range []string{"bridge", "firewall", "portmap"} {
		h.run("mv", testhost.CNIPath+"/"+plugin, "/opt/cni/real")
		h.write(testhost.CNIPath+"/"+plugin, hookedPlugin)
	}
}

// pluginHook is the file of a script that runs at one point of one allocation's CNI command.
type pluginHook string

// hookPlugin sets a hook at a point such as "before-bridge-ADD". The script has its own name in $hook.
func (h *host) hookPlugin(point, alloc, script string) pluginHook {
	h.t.Helper()
	path := hookDir + "/" + point + "-" + alloc
	h.write(path, script+"\n")
	h.undo("rm -f " + path + " " + path + ".reached")
	return pluginHook(path)
}

func (h *host) hookReached(hook pluginHook) error {
	_, err := os.Stat(h.DiskPath(string(hook) + ".reached"))
	return err
}

func (h *host) awaitHooks(hooks ...pluginHook) {
	h.t.Helper()
	for _, hook := range hooks {
		h.await("a plugin to reach "+string(hook), func() error { return h.hookReached(hook) })
	}
}

// waitAtGate is a hook's script that waits for as long as the gate is closed.
const waitAtGate = "flock --shared " + hookDir + "/gate true"

// closeGate closes the gate until open is called, or the step ends.
func (h *host) closeGate() (open func()) {
	h.t.Helper()
	gate := flock.New(h.DiskPath(hookDir + "/gate"))
	h.must(gate.Lock())
	open = func() { h.must(gate.Unlock()) }
	h.t.Cleanup(open)
	return open
}

// pluginCalls counts the runs of hooked plugins whose line, "CALLER COMMAND ALLOC", starts so.
func (h *host) pluginCalls(words ...string) int {
	h.t.Helper()
	return strings.Count("\n"+h.run("cat", hookDir+"/calls"), "\n"+strings.Join(words, " "))
}
