package change

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

func networksOf(f cnitest.Fixture) *Networks {
	return &Networks{Cache: f.Cache, ScratchDir: f.Dir + "/scratch"}
}

func noAfterwards() error { return nil }

func TestReleaseUsesTheNamespaceOnlyIfItExists(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for exists, path := range map[inventory.Fact]string{inventory.Yes: "/ns", inventory.No: ""} {
		f := cnitest.New(t)
		f.Attach(string(sample.ID(1)), "172.26.64.2")
		n := f.List()[0]
		n.Namespace.Exists = exists
		for _, want := range []error{nil, inventory.ErrGone} {
			if err := networksOf(f).Release(t.Context(), n, noAfterwards); !errors.Is(err, want) {
				t.Fatal(err)
			}
		}
		rest := " [" + path + "] NOMAD_JOB_ID=shop 172.26.64.2/20"
		if diff := cmp.Diff("DEL portmap"+rest+" HostPort\nDEL firewall"+rest+"\nDEL bridge"+rest+"\n", f.Calls()); diff != "" || len(f.List()) > 0 {
			t.Error(diff, f.List())
		}
	}
}

func TestAFailedReleaseGoesOnOnlyIfTheNamespaceHasGone(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		masquerades bool
		meanwhile   string
		// later has the namespaces of the bridge plugin's later runs.
		later    string
		released bool
	}{
		"a file is left":      {true, "rm ns; touch ns", "stand-in", true},
		"nothing is left":     {false, "rm ns", "none", true},
		"it stays":            {false, "true", "", false},
		"the plugin is bad":   {true, "rm ns; touch fail-bridge", "stand-in none", false},
		"it is attached anew": {true, "rm ns; sed -i s/64.2/64.9/ results/*", "", false},
	} {
		f, id := cnitest.New(t), string(sample.ID(1))
		path, entry := f.Dir+"/ns", "results/nomad-"+id+"-eth0"
		if err := os.Symlink("/proc/1/ns/net", path); err != nil {
			t.Fatal(err)
		}
		f.Attach(id, "172.26.64.2")
		e, err := cni.Reread(f.List()[0])
		if err != nil {
			t.Fatal(err)
		}
		config := bytes.Replace(e.Config, []byte(`"ipam"`), fmt.Appendf(nil, `"ipMasq": %v, "ipam"`, test.masquerades), 1)
		encode := base64.StdEncoding.EncodeToString
		f.Write(entry, strings.NewReplacer(`"/ns"`, strconv.Quote(path), encode(e.Config), encode(config)).Replace(f.Read(entry)))
		f.Write("on-DEL-bridge", fmt.Sprintf(`case $CNI_NETNS in %s) %s; exit 1;; /proc/*) echo stand-in;; *) echo none;; esac >>later`, path, test.meanwhile))
		n := f.List()[0]
		n.Namespace, n.HasRules = inventory.Namespace{Exists: inventory.Yes, Wired: inventory.Yes}, true
		err = networksOf(f).Release(t.Context(), n, noAfterwards)
		later := strings.Join(strings.Fields(f.Read("later")), " ")
		if (err == nil) != test.released || (f.Read(entry) == "") != test.released || later != test.later {
			t.Errorf("%s: %v\n%s", name, err, f.Calls())
		}
	}
}

func TestTheFirewallRunsOnlyWhileTheAddressIsItsOwn(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	dead, live := string(sample.ID(1)), string(sample.ID(2))
	for name, test := range map[string]struct {
		arrange  func(cnitest.Fixture)
		firewall bool
	}{
		"its own lease":      {func(cnitest.Fixture) {}, true},
		"another address":    {func(f cnitest.Fixture) { f.Attach(live, "172.26.64.3") }, true},
		"another attachment": {func(f cnitest.Fixture) { f.Attach(live, "172.26.64.2"); f.Attach(dead, "172.26.64.2") }, false},
		"Podman's attachment": {func(f cnitest.Fixture) {
			f.Attach(strings.Repeat("ab", 32), "172.26.64.2")
			f.Attach(dead, "172.26.64.2")
		}, false},
		"another lease":        {func(f cnitest.Fixture) { f.Write("new/nomad/172.26.64.2", live+"\r\neth0") }, false},
		"in another directory": {func(f cnitest.Fixture) { f.Write("old/nomad/172.26.64.2", live) }, false},
		"free for the taking":  {func(f cnitest.Fixture) { _ = os.RemoveAll(f.Dir + "/new") }, false},
	} {
		f := cnitest.New(t)
		f.Attach(dead, "172.26.64.2")
		test.arrange(f)
		if err := networksOf(f).Release(t.Context(), f.List()[0], noAfterwards); err != nil {
			t.Fatal(err)
		}
		if calls := f.Calls(); strings.Contains(calls, "firewall") != test.firewall || !strings.Contains(calls, "bridge") {
			t.Errorf("%s:\n%s", name, calls)
		}
	}
}

func TestTheEntryOutlastsEveryFailure(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		arrange    func(cnitest.Fixture)
		afterwards error
	}{
		"a plugin fails":         {func(f cnitest.Fixture) { f.Write("fail-firewall", "") }, nil},
		"the lease stays":        {func(f cnitest.Fixture) { f.Write("read-only", "") }, nil},
		"the namespace stays":    {func(cnitest.Fixture) {}, errors.New("busy")},
		"it was attached afresh": {func(f cnitest.Fixture) { f.Attach(string(sample.ID(1)), "172.26.64.9") }, nil},
	} {
		f := cnitest.New(t)
		f.Attach(string(sample.ID(1)), "172.26.64.2")
		n := f.List()[0]
		test.arrange(f)
		if err := networksOf(f).Release(t.Context(), n, func() error { return test.afterwards }); err == nil || len(f.List()) != 1 {
			t.Errorf("%s: %v, leaving %v", name, err, f.List())
		}
	}
}

func TestAnEntryFromBeforeARebootHidesNoHalfMadeNetwork(t *testing.T) {
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.9")
	f.Write("old/nomad/172.26.64.9", string(sample.ID(2))+"\r\neth0")
	if networks := f.List(); len(networks) != 2 || !networks[1].HalfMade || networks[1].Alloc != sample.ID(2) {
		t.Errorf("%+v", networks)
	}
}

func TestAnEmptyEntryThatHasBeenWrittenSinceIsNotReleased(t *testing.T) {
	f, id := cnitest.New(t), string(sample.ID(1))
	f.Write("results/nomad-"+id+"-eth0", "")
	empty := f.List()[0]
	f.Attach(id, "172.26.64.2")
	if err := networksOf(f).Release(t.Context(), empty, func() error { return nil }); err == nil || f.Calls() != "" || len(f.List()) != 1 {
		t.Errorf("%v after the calls %q, leaving %v", err, f.Calls(), f.List())
	}
}

func TestALeaseWithoutAnEntryIsAHalfMadeNetwork(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.9")
	for path, lease := range map[string]string{
		"nomad/172.26.64.2": string(sample.ID(2)) + "\r\neth0", "nomad/fd00::2": string(sample.ID(2)) + "\r\neth0",
		"nomad/172.26.64.8": string(sample.ID(1)) + "\r\neth0", "nomad/172.26.64.3": strings.Repeat("ab", 32) + "\r\neth0",
		"nomad/last_reserved_ip.0": "172.26.64.9", "other/10.0.0.2": string(sample.ID(3)) + "\r\neth0",
	} {
		f.Write("old/"+path, lease)
	}
	networks := f.List()
	if len(networks) != 2 || !networks[1].HalfMade || networks[1].Alloc != sample.ID(2) || len(networks[1].Addresses) != 2 {
		t.Fatalf("%+v", networks)
	}
	// The address is given out again as soon as the plugins have freed it.
	leaseAgain := func() error {
		f.Write("old/nomad/172.26.64.2", string(sample.ID(4))+"\r\neth0")
		return nil
	}
	for _, want := range []error{nil, inventory.ErrGone} {
		if err := networksOf(f).Release(t.Context(), networks[1], leaseAgain); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if f.Read("old/nomad/172.26.64.2") == "" {
		t.Error("reaper itself deleted a lease")
	}
	if got := strings.ReplaceAll(f.Calls(), "] \n", "]\n"); got != "DEL portmap []\nDEL bridge []\n" {
		t.Error(got)
	}
}

func TestAnAttachmentToAnotherNamespaceIsNotReleased(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.2")
	judged := f.List()[0]
	judged.NamespacePath = "/earlier"
	if err := networksOf(f).Release(t.Context(), judged, noAfterwards); err == nil || f.Calls() != "" {
		t.Error(err, f.Calls())
	}
}

func TestAReleaseReachesWhatTheSandboxMakesReadOnly(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	f := cnitest.New(t)
	f.Attach(string(sample.ID(1)), "172.26.64.2")
	for _, dir := range []string{f.Dir + "/new", f.Address()} {
		if err := errors.Join(unix.Mount(dir, dir, "", unix.MS_BIND, ""), unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = unix.Unmount(dir, 0) })
	}
	if err := networksOf(f).Release(t.Context(), f.List()[0], noAfterwards); err != nil || len(f.List()) > 0 || f.Read("new/nomad/172.26.64.2") != "" {
		t.Error(err, f.List())
	}
}

func TestRulesThatCouldNotBeReadAreReleasedAllTheSame(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for _, unread := range []bool{false, true} {
		f := cnitest.New(t)
		f.Write("old/nomad/172.26.64.2", string(sample.ID(1))+"\r\neth0")
		n := f.List()[0]
		n.RulesUnread = unread
		if err := networksOf(f).Release(t.Context(), n, noAfterwards); err != nil {
			t.Fatal(err)
		}
		if calls := f.Calls(); strings.Contains(calls, "firewall") != unread || strings.Contains(calls, "bridge [/proc/") != unread {
			t.Errorf("unread: %v\n%s", unread, calls)
		}
	}
}

// The time for one release does not grow with the cache.
func BenchmarkRelease(b *testing.B) {
	for _, size := range []int{200, 2000} {
		b.Run(fmt.Sprint(size, "-entries"), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				// A release deletes entries of connection tracking. This thread ends with the benchmark.
				runtime.LockOSThread()
				if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
					b.Skip("making a namespace needs root")
				}
				f := cnitest.New(b)
				for i := range size {
					f.Attach(string(sample.ID(i+1)), fmt.Sprintf("172.26.%d.%d", 64+i/250, 2+i%250))
				}
				// The plugins do nothing, so that their time hides none of reaper's.
				for _, plugin := range []string{"bridge", "firewall", "portmap"} {
					f.Remove("bin/" + plugin)
					if err := os.Symlink("/bin/true", f.Dir+"/bin/"+plugin); err != nil {
						b.Fatal(err)
					}
				}
				f.Remove("new")
				networks, w := f.List(), networksOf(f)
				b.StartTimer()
				for _, n := range networks {
					if err := w.Release(b.Context(), n, noAfterwards); err != nil {
						b.Fatal(err)
					}
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*size), "ms/release")
		})
	}
}
