package policy

import "slices"

// Kind is a kind of item. Tables, JSON, logs and metric labels all carry it.
type Kind string

// The kinds.
const (
	KindContainer    Kind = "container"
	KindProcess      Kind = "process"
	KindNetwork      Kind = "network"
	KindRules        Kind = "rules"
	KindAddress      Kind = "address"
	KindNamespace    Kind = "namespace"
	KindHelper       Kind = "helper"
	KindSecrets      Kind = "secrets"
	KindDirectory    Kind = "directory"
	KindDisk         Kind = "disk"
	KindRepair       Kind = "repair"
	KindRegistration Kind = "registration"
)

// Stage is a kind's place in the order of acting. Running tasks are stopped before StageNetwork.
//
// The order lets a later pass finish one that was killed at any step. The network goes while its
// namespace still exists. The task containers go after it, because they are the proof that the
// pause container and the network are this agent's. Helpers and files go once nothing can need them.
type Stage int

// The stages, in order.
const (
	StageSave Stage = iota + 1
	StageRepair
	StageRegistrations
	StageNetwork
	StageContainers
	StageCgroups
	StageHelpers
	StageSecrets
	StageDirectory
)

// KindInfo describes a kind.
type KindInfo struct {
	Kind Kind
	// Action is what a pass does with an item, unless it keeps it. Noun is the action's object.
	Action Action
	Noun   string
	Stage  Stage
	// List names the kind's list in the JSON report.
	List string
	// Reasons are those for which an item can be acted on.
	Reasons []Reason
	// Switch, unless empty, is the flag that turns the action on and off. On reports which it is.
	Switch string
	On     func(Settings) bool
	// subjects finds an allocation's items of this kind.
	subjects func(*allocView) []Subject
}

// Kinds describes every kind, in the order in which an allocation's items are listed.
func Kinds() []KindInfo {
	dead := []Reason{Finished, Forgotten, Superseded}
	return []KindInfo{{
		Kind: KindContainer, Action: Remove, Noun: "container", Stage: StageContainers, List: "containers",
		Reasons: append(dead, Stuck, Untracked, Unwired), subjects: (*allocView).containerSubjects,
	}, {
		Kind: KindProcess, Action: Stop, Noun: "process", Stage: StageCgroups, List: "processes",
		Reasons: dead, subjects: (*allocView).processSubjects,
		Switch: "--stop-processes", On: func(s Settings) bool { return s.StopProcesses },
	}, {
		Kind: KindNetwork, Action: Release, Noun: "network", Stage: StageNetwork, List: "networks",
		Reasons: append(dead, Unwired, NoNamespace), subjects: (*allocView).networkSubjects,
	}, {
		Kind: KindRules, Action: Release, Noun: "firewall rules", Stage: StageNetwork, List: "firewall_rules",
		Reasons: dead, subjects: (*allocView).ruleSubjects,
	}, {
		Kind: KindAddress, Action: Release, Noun: "address", Stage: StageNetwork, List: "addresses",
		Reasons: []Reason{Unleased}, subjects: (*allocView).addressSubjects,
	}, {
		Kind: KindNamespace, Action: Remove, Noun: "namespace", Stage: StageNetwork, List: "namespaces",
		Reasons: dead, subjects: (*allocView).namespaceSubjects,
	}, {
		Kind: KindHelper, Action: Stop, Noun: "helper", Stage: StageHelpers, List: "helpers",
		Reasons: dead, subjects: (*allocView).helperSubjects,
	}, {
		Kind: KindSecrets, Action: Remove, Noun: "secrets", Stage: StageSecrets, List: "secrets",
		Reasons: dead, subjects: (*allocView).secretsSubjects,
		Switch: "--remove-secrets", On: func(s Settings) bool { return s.RemoveSecrets },
	}, {
		Kind: KindDirectory, Action: Remove, Noun: "directory", Stage: StageDirectory, List: "directories",
		Reasons: dead, subjects: (*allocView).directorySubjects,
		Switch: "--remove-dirs-after", On: func(s Settings) bool { return s.DeletesDirectories() },
	}, {
		Kind: KindRegistration, Action: Remove, Noun: "registration", Stage: StageRegistrations, List: "registrations",
		Reasons: dead, subjects: (*allocView).registrationSubjects,
		Switch: "--deregister-services", On: func(s Settings) bool { return s.DeregisterServices },
	}, {
		Kind: KindDisk, Action: Save, Noun: "disk", Stage: StageSave, List: "disks",
		Reasons: []Reason{StateLost}, subjects: (*allocView).diskSubjects,
	}, {
		Kind: KindRepair, Action: Reconnect, Noun: "network", Stage: StageRepair, List: "repairs",
		Reasons: []Reason{Disconnected, LostPath}, subjects: (*allocView).repairSubjects,
		Switch: "--repair-networks", On: func(s Settings) bool { return s.RepairNetworks },
	}}
}

// Info describes the kind.
func (k Kind) Info() KindInfo {
	all := Kinds()
	if i := slices.IndexFunc(all, func(info KindInfo) bool { return info.Kind == k }); i >= 0 {
		return all[i]
	}
	return KindInfo{Kind: k}
}
