package policy

import (
	"fmt"
	"slices"
	"time"

	"reaper/internal/inventory"
)

// Registration is a row of Nomad's service catalogue.
type Registration struct {
	inventory.Registration
	// MustGoFirst reports that its tasks may not be stopped while it is there.
	MustGoFirst bool
}

func (v *allocView) registrationSubjects() (all []Subject) {
	for _, row := range v.traces.Registrations {
		if v.mayBeDead() {
			all = append(all, Registration{row, v.servesAsCopy()})
		}
	}
	return all
}

// servesAsCopy reports whether it is a superseded copy that is in nobody's way. Stopping it would turn
// a registered address that answers into a dead one.
func (v *allocView) servesAsCopy() bool {
	return v.verdict.Acts() && v.disconnectedCopy() && !v.holdsLivePort()
}

func (r Registration) item(inventory.AllocID) Item {
	return Item{Key: "registration " + r.Namespace + " " + r.ID, Kind: KindRegistration, Name: r.Service}
}

func (Registration) propose(v *allocView, _ *Item) Decision { return v.verdict }

// leftover is nothing: a stale row is a finding whatever keeps it.
func (Registration) leftover(*allocView, Item) (Code, string, advice) { return "", "", advice{} }

// Describe implements Subject.
func (r Registration) Describe(time.Time) Description {
	return Description{"registration " + r.Service, r.Endpoint(), "Registration of " + r.Service, []Fact{{"ID", r.ID}, {"Address", r.Endpoint()}}}
}

// AuditFacts implements Subject.
func (r Registration) AuditFacts() []Fact {
	return []Fact{{"service", r.Service}, {"registration_id", r.ID}, {"addresses", r.Endpoint()}}
}

// JSONFields implements Subject.
func (r Registration) JSONFields() []JSONField {
	return []JSONField{Field("id", r.ID), Field("service", r.Service), Field("address", r.Address), Field("port", r.Port)}
}

func (v *allocView) registrationsUnread(it *Item) *keepCause {
	if it.RunningTask() && v.servesAsCopy() && v.Note.Services.MayRemain() && !v.traces.RegistrationsRead {
		return &keepCause{why: "its service registrations could not be read"}
	}
	return nil
}

func (v *allocView) stillRegistered(it *Item) *keepCause {
	if it.RunningTask() && v.servesAsCopy() && len(v.traces.Registrations) > 0 && !v.DeregisterServices {
		return &keepCause{why: "it answers at a registered address, and --deregister-services is off", onPurpose: true, awaitsDeregistration: true}
	}
	return nil
}

// answeringTask finds a running task that stays for a reason of its own.
func (v *allocView) answeringTask() *Item {
	return v.first(func(it *Item) bool { return it.RunningTask() && !it.Acts() && !it.cause.awaitsDeregistration })
}

func (v *allocView) taskNeedsRegistration(*Item) *keepCause {
	if task := v.answeringTask(); task != nil {
		return follow(task)
	}
	if v.snapshot.EngineSilent() || !v.traces.TasksRead {
		return &keepCause{why: "a task that could not be seen may still answer there"}
	}
	return nil
}

func (v *allocView) rowOfNamesake(it *Item) *keepCause {
	if r, ok := it.Subject.(Registration); ok && v.onlyNamesake(r.NodeID) && !v.forced() {
		return &keepCause{why: "only the name and address of its node " + inventory.Short(r.NodeID) + " say that it ran here", onPurpose: true, lift: "--force"}
	}
	return nil
}

// staleRegistrations finds the rows that lead nowhere, and those that keep a superseded copy running.
func (v *allocView) staleRegistrations() (found []Finding) {
	awaited := v.first(func(it *Item) bool { return it.cause.awaitsDeregistration }) != nil
	onNamesake := v.missed() && v.isNamesake(v.Witnesses.Allocation.NodeID)
	endedUnseen := (v.wantedOnOldNode() || onNamesake) && v.traces.TasksRead // No agent will tell the servers.
	if !v.verdict.Acts() && !endedUnseen || v.Prestart || !awaited && v.answeringTask() != nil {
		return nil
	}
	for _, it := range v.Items {
		r, ok := it.Subject.(Registration)
		if !ok || it.Acts() && slices.ContainsFunc(v.Items, Item.RunningTask) {
			continue
		}
		code, evidence := StaleRegistration, fmt.Sprintf("service %s is registered at %s, where nothing of it runs; %s", r.Service, r.Endpoint(), v.Witnesses.ServersSay())
		if awaited {
			code, evidence = RegisteredCopy, fmt.Sprintf("it is superseded, and stays only because service %s is registered at its %s", r.Service, r.Endpoint())
		}
		advised := advice{next: nomadCommand(r.Namespace, "service delete", r.Service, r.ID), needs: "submit-job or delete-service-registration"}
		if advised.next == "" && v.verdict.Acts() {
			advised = advice{next: v.sweep("--deregister-services")}
			if v.onlyNamesake(r.NodeID) {
				advised.next = v.sweep("--deregister-services --force")
			}
		}
		f := v.finding(code, evidence, v.doubtingNamesake(r.NodeID, advised))
		f.EndsWith = []string{it.Key}
		found = append(found, f)
	}
	return found
}
