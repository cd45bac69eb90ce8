package oracle

import (
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

// To stop a kept task's helper is harm, so it cannot be a leftover as well.
func TestWhatIsPartOfAKeptTask(t *testing.T) {
	helper := "helper /proc/7/fd/5 /opt/nomad/data/alloc/" + testID
	for thing, want := range map[thing]bool{
		{testID, aHelper, helper + "/kept1/executor.out (deleted)"}: true,
		{testID, aHelper, helper + "/alloc/logs/kept1.stdout.0"}:    true,
		{testID, aHelper, helper + "/kept15/executor.out"}:          false,
		{testID, aCgroup, "cgroup /nomad/" + testID + ".kept1"}:     true,
		{testID, aCgroup, "cgroup /nomad/" + testID + ".web"}:       false,
		{testID, aTask, "task docker container kept1-" + testID}:    true,
		{testID, aTask, "task docker container web-" + testID}:      false,
		{testID, aNamespaceFile, "namespace /run/netns/" + testID}:  false,
	} {
		if got := thing.isOf("kept1"); got != want || thing.isOf("") {
			t.Errorf("%s: %t, and %t with no --keep", thing.what, got, thing.isOf(""))
		}
	}
}

func TestWhatMayRemain(t *testing.T) {
	shipped, tuned := Rules{}, Rules{RemovesDirectories: true, Keep: "kept"}
	of := func(sorts ...sort) []sort { return sorts }
	for name, test := range map[string]struct {
		remains
		rules Rules
		want  Allowance
	}{
		"running orphan":                  {remains{sorts: of(aTask, aDirectory)}, shipped, ""},
		"the client's exited container":   {remains{sorts: of(aDirectory, aStoppedTask), held: true}, shipped, ""},
		"empty cgroup":                    {remains{sorts: of(aCgroup)}, shipped, MaybeForeign},
		"empty cgroup of a half-done job": {remains{sorts: of(aCgroup), begun: true}, shipped, ""},
		"a known allocation's cgroup":     {remains{sorts: of(aCgroup), known: true}, shipped, ""},
		"directory and namespace":         {remains{sorts: of(aDirectory, aNamespaceFile)}, shipped, ""},
		"copy with no replacement":        {remains{sorts: of(aTask), known: true, awaited: true}, shipped, OnlyCopy},
		"copy that has exited":            {remains{sorts: of(aStoppedTask), known: true, awaited: true}, shipped, OnlyCopy},
		"replaced copy":                   {remains{sorts: of(aTask), known: true, awaited: true, replaced: true}, shipped, ""},
		"replaced copy with a service":    {remains{sorts: of(aTask), known: true, awaited: true, replaced: true, registered: true}, shipped, RegisteredCopy},
		"lost task with a service":        {remains{sorts: of(aTask), known: true, registered: true}, shipped, ""},
		"a kill that is retried":          {remains{sorts: of(aTask, aDirectory), held: true, retried: true}, shipped, Unstopped},
		"the saved disk of such a one":    {remains{sorts: of(aDirectory), retried: true, hasData: true}, shipped, StickyDisk},
		"tasks that were not taken on":    {remains{sorts: of(aTask, aDirectory), held: true, refused: true}, shipped, Unstopped},
		"a network that was not taken on": {remains{sorts: of(aNamespaceFile, aDirectory), held: true, refused: true}, shipped, ""},
		"data":                            {remains{sorts: of(aDirectory), known: true, hasData: true}, tuned, StickyDisk},
		"data and secrets":                {remains{sorts: of(aDirectory, aSecret), hasData: true}, shipped, ""},
		"directory, as shipped":           {remains{sorts: of(aDirectory), known: true}, shipped, Directory},
		"directory that is due":           {remains{sorts: of(aDirectory), known: true}, tuned, ""},
		"directory of a forgotten job":    {remains{sorts: of(aDirectory)}, tuned, Directory},
		"a stranger's rules":              {remains{sorts: of(aRule)}, shipped, MaybeForeign},
		"a known allocation's rules":      {remains{sorts: of(aRule), known: true}, shipped, ""},
		"a stranger's wired network":      {remains{sorts: of(aPause, aNetworkRecord), wired: true}, shipped, MaybeForeign},
		"an unwired network":              {remains{sorts: of(aPause, aNetworkRecord)}, shipped, ""},
	} {
		got := test.allowance(test.rules)
		if got != test.want || test.spokenFor() {
			t.Errorf("%s: the allowance is %q, want %q", name, got, test.want)
		}
		if got != "" && len(got.demands()) == 0 {
			t.Errorf("%s: %s demands no finding", name, got)
		}
	}
}

func TestWhatIsNoLeftover(t *testing.T) {
	for name, test := range map[string]struct {
		remains
		want bool
	}{
		"a kept task":                      {remains{sorts: []sort{aTask}, kept: true}, true},
		"the client's files":               {remains{sorts: []sort{aDirectory, aSecret}, held: true}, true},
		"the client's files and namespace": {remains{sorts: []sort{aDirectory, aNamespaceFile}, held: true}, false},
		"files that it has forgotten":      {remains{sorts: []sort{aDirectory}}, false},
	} {
		if test.spokenFor() != test.want {
			t.Error(name)
		}
	}
}

func TestSilenceNeedsTheRightFinding(t *testing.T) {
	const silent, other = "silent", "other"
	for name, test := range map[string]struct {
		silence
		code, names string
		want        Kind
	}{
		"no reason":                  {silence{}, "network-lost", silent, Unreachable},
		"split network":              {silence{split: true}, "network-lost", silent, ""},
		"another's finding":          {silence{split: true}, "network-lost", other, Unreported},
		"another finding":            {silence{split: true}, "logs-lost", silent, Unreported},
		"waiting":                    {silence{waiting: true}, "replacement-waits", silent, ""},
		"behind an unstopped one":    {silence{unstopped: other}, "port-held", other, ""},
		"the holder is not named":    {silence{unstopped: other}, "port-held", silent, Unreported},
		"behind a disconnected copy": {silence{copy: other}, "disconnected-copy", other, ""},
	} {
		test.allocID = silent
		found := trouble{kind: Unreachable, allocID: silent}
		found.allowance, found.named = test.allowance()
		if got, _ := found.breach([]Finding{{Code: test.code, AllocID: test.names}}); got != test.want {
			t.Errorf("%s: the violation is %q, want %q", name, got, test.want)
		}
	}
}

func TestWhatStandsInForACopy(t *testing.T) {
	now, old := time.Now(), &api.Allocation{Name: "web[0]", CreateIndex: 5}
	for name, test := range map[string]struct {
		change func(*api.AllocationListStub)
		want   bool
	}{
		"running":      {func(*api.AllocationListStub) {}, true},
		"just failed":  {func(a *api.AllocationListStub) { a.ClientStatus, a.ModifyTime = "failed", now.UnixNano() }, true},
		"long failed":  {func(a *api.AllocationListStub) { a.ClientStatus = "failed" }, false},
		"not started":  {func(a *api.AllocationListStub) { a.TaskStates["web"].StartedAt = time.Time{} }, false},
		"another name": {func(a *api.AllocationListStub) { a.Name = "web[1]" }, false},
		"itself":       {func(a *api.AllocationListStub) { a.CreateIndex = old.CreateIndex }, false},
	} {
		newer := &api.AllocationListStub{
			Name: old.Name, CreateIndex: 6, ClientStatus: "running", TaskStates: map[string]*api.TaskState{"web": {StartedAt: now}},
		}
		test.change(newer)
		if got := standsIn(newer, old, now); got != test.want {
			t.Errorf("%s: standsIn is %t", name, got)
		}
	}
}

func TestWhatHarmsTheSecondClient(t *testing.T) {
	wanted, ended := life{running: true}, life{}
	for name, test := range map[string]struct {
		step string
		life
		harm bool
	}{
		"a wanted network": {stepRelease, wanted, true},
		"an ended one":     {stepRelease, ended, false},
		"an ended task":    {stepSignal, ended, true},
		"a repair":         {stepRepair, ended, true},
	} {
		if got := harmToSecond(act{step: test.step}, test.life); (got != "") != test.harm {
			t.Errorf("%s: %q", name, got)
		}
	}
}
