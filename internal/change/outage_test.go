package change

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/cni/cnitest"
	"reaper/internal/host"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

const (
	lostLease = "new/nomad/172.26.64.2"
	lostMAC   = "02:00:00:00:00:0a"
	// wire does what the bridge plugin does, except that it picks a hardware address of its own.
	wire = `ip link add fresh type veth peer name eth0 netns $CNI_NETNS && ip link set fresh up &&
		nsenter --net=$CNI_NETNS sh -c 'ip address add 172.26.64.2/20 dev eth0; ip link set eth0 up; ip route add default via 172.26.64.1' || exit 1
`
)

// outage is an allocation after Docker has restarted: its entry and lease are there, and its pause
// container has a new, empty namespace. It needs inOwnNamespaces.
type outage struct {
	cnitest.Fixture
	t       *testing.T
	w       *Networks
	network inventory.Network
	pause   inventory.Container
	// entry is the name of the entry's file in the fixture.
	entry string
}

func newOutage(t *testing.T) *outage {
	f := cnitest.New(t)
	o := &outage{Fixture: f, t: t, w: networksOf(f), entry: "results/nomad-" + string(sample.ID(1)) + "-eth0"}
	f.Attach(string(sample.ID(1)), "172.26.64.2")
	o.edit(o.entry, `"sandbox": "/ns"}`, fmt.Sprintf(`"sandbox": "%s/netns/old", "mac": %q}, {"name": "stalled", "mac": "02:00:00:00:00:0b"}`, f.Dir, lostMAC))
	f.Write("on-ADD-bridge", wire)
	f.Write("result", `{"cniVersion": "0.4.0", "interfaces": [{"name": "fresh"}, {"name": "eth0", "sandbox": "NETNS"}],
		"ips": [{"version": "4", "address": "172.26.64.2/20", "interface": 1}], "routes": [{"dst": "0.0.0.0/0"}]}`)
	o.network = f.List()[0]
	o.startPause("new")
	t.Cleanup(func() { o.run("for link in fresh stalled; do ip link delete $link; done; true") })
	return o
}

// startPause starts a process in a new namespace, which is mounted under that name.
func (o *outage) startPause(name string) {
	process := exec.Command("sleep", "600")
	process.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	o.must(process.Start())
	o.t.Cleanup(func() {
		_ = unix.Unmount(o.Dir+"/netns/"+name, 0)
		_ = process.Process.Kill()
		_ = process.Wait()
	})
	o.pause = inventory.Container{State: inventory.StateRunning, PID: process.Process.Pid}
	host.Host{}.Locate(&o.pause)
	o.Write("netns/"+name, "")
	o.must(unix.Mount(o.namespace(), o.Dir+"/netns/"+name, "", unix.MS_BIND, ""))
}

func (o *outage) namespace() string { return fmt.Sprintf("/proc/%d/ns/net", o.pause.PID) }

func (o *outage) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *outage) edit(name, old, replacement string) {
	o.t.Helper()
	if !strings.Contains(o.Read(name), old) {
		o.t.Fatalf("%s has no %s", name, old)
	}
	o.Write(name, strings.ReplaceAll(o.Read(name), old, replacement))
}

// run runs a script on the host, as a plugin's would be run.
func (o *outage) run(script string) string {
	o.t.Helper()
	command := exec.Command("sh", "-c", script)
	command.Env, command.Dir = append(os.Environ(), "CNI_NETNS="+o.namespace()), o.Dir
	output, err := command.CombinedOutput()
	if err != nil {
		o.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (o *outage) inside(script string) string {
	o.t.Helper()
	return o.run("nsenter --net=$CNI_NETNS sh -c '" + script + "'")
}

// link is the index of the allocation's interface, or empty.
func (o *outage) link() string {
	index, _, _ := strings.Cut(o.inside("ip -o link show eth0 2>/dev/null; true"), ":")
	return index
}

func (o *outage) repair() error { return o.mend(inventory.PartInterface) }

func (o *outage) mend(parts ...inventory.Part) error {
	return o.w.Repair(o.t.Context(), inventory.Mend{Network: o.network, Pause: o.pause, Parts: parts})
}

func (o *outage) noted() bool {
	notes, _ := os.ReadDir(o.NoteDir)
	return len(notes) > 0
}

// tearDown is a script that does to the files what Nomad's teardown does.
func (o *outage) tearDown() string { return "rm " + lostLease + " " + o.entry + "\n" }
