package change

import (
	"regexp"
	"strings"
	"testing"

	"reaper/internal/cni"
	"reaper/internal/cni/cnitest"
	"reaper/internal/inventory"
	"reaper/internal/inventory/sample"
)

var (
	pluginCall = regexp.MustCompile(`(?m)^(?:ADD|DEL) \S+`)
	staleRules = inventory.RuleSet{Network: "nomad", Count: 4, Addresses: []string{"172.26.64.2"}, Ports: []int{443, 8080}}
)

// pluginCalls is the fixture's log, without the arguments.
func pluginCalls(f cnitest.Fixture) string {
	return strings.Join(pluginCall.FindAllString(f.Calls(), -1), ", ")
}

func withStaleRules(t *testing.T) cnitest.Fixture {
	f := cnitest.New(t)
	f.UseIPTables()
	f.Write("rules", cnitest.SavedRules("nomad", sample.ID(1), "172.26.64.2/32"))
	f.Write("on-DEL-portmap", "sed -i /dnat/d rules")
	f.Write("on-DEL-bridge", `nsenter --net=$CNI_NETNS ip address show eth0 | tee -a stand-ins | grep -q 'inet ' && sed -i '/"name/d' rules`)
	return f
}

func TestStaleRulesGoWithoutTouchingTheAddressesNewHolder(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	f := withStaleRules(t)
	f.Attach(string(sample.ID(2)), "172.26.64.2")
	if err := networksOf(f).ReleaseRules(t.Context(), sample.ID(1), staleRules); err != nil {
		t.Fatal(err)
	}
	if got := pluginCalls(f); got != "DEL portmap, DEL bridge" {
		t.Error(got)
	}
	if got := f.Read("stand-ins"); !strings.Contains(got, "172.26.64.2/32") {
		t.Error(got)
	}
	if got := f.Read("DEL-bridge.json"); !strings.Contains(got, `"dataDir":"`+f.Dir+`/scratch/`) {
		t.Error(got)
	}
}

func TestAReleaseOfRulesIsJudgedByWhatIsLeft(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	for name, test := range map[string]struct {
		arrange func(cnitest.Fixture, *inventory.RuleSet)
		problem string
	}{
		"a plugin fails on rules that are gone": {func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Write("fail-bridge", "") }, ""},
		"no rule gives the address":             {func(_ cnitest.Fixture, set *inventory.RuleSet) { set.Addresses = nil }, ""},
		"a plugin does nothing":                 {func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Remove("on-DEL-portmap") }, "1 of the rules are left"},
		"a plugin fails":                        {func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Write("on-DEL-portmap", "exit 1") }, `type="portmap" failed`},
		"the firewall cannot be read":           {func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Remove("rules") }, "check that the rules are gone"},
	} {
		f, set := withStaleRules(t), staleRules
		test.arrange(f, &set)
		if err := networksOf(f).ReleaseRules(t.Context(), sample.ID(1), set); !hasProblem(err, test.problem) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// hasProblem reports whether the error has that text, or is nil if the text is empty.
func hasProblem(err error, text string) bool {
	return err == nil && text == "" || err != nil && text != "" && strings.Contains(err.Error(), text)
}

func TestRulesThatAreNotStaleStay(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	id := string(sample.ID(1))
	for name, arrange := range map[string]func(cnitest.Fixture, *inventory.RuleSet){
		"an entry":             func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Attach(id, "172.26.64.9") },
		"a lease":              func(f cnitest.Fixture, _ *inventory.RuleSet) { f.Write("old/nomad/172.26.64.2", id+"\r\neth0") },
		"a path for a network": func(_ cnitest.Fixture, set *inventory.RuleSet) { set.Network = "../nomad" },
		"an entry, and rules that name no network": func(f cnitest.Fixture, set *inventory.RuleSet) {
			f.Attach(id, "172.26.64.9")
			set.Network, set.NativeTable = "", cni.PortTable
		},
	} {
		f, set := withStaleRules(t), staleRules
		f.Write("rules", "")
		arrange(f, &set)
		if err := networksOf(f).ReleaseRules(t.Context(), sample.ID(1), set); err == nil || f.Calls() != "" {
			t.Errorf("%s: %v, %s", name, err, f.Calls())
		}
	}
}

func TestNativePortRulesGoThroughThePluginsNativeBackend(t *testing.T) {
	if !inOwnNamespaces(t) {
		return
	}
	f := cnitest.New(t)
	if err := networksOf(f).ReleaseRules(t.Context(), sample.ID(1), inventory.RuleSet{NativeTable: cni.PortTable}); err != nil {
		t.Fatal(err)
	}
	if input := f.Read("DEL-portmap.json"); pluginCalls(f) != "DEL portmap" || !strings.Contains(input, `"backend":"nftables"`) {
		t.Error(f.Calls(), input)
	}
}
