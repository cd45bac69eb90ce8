package policy

import "time"

// Action is what a pass does with an item.
type Action string

// The actions.
const (
	Keep      Action = "keep"
	Remove    Action = "remove"
	Release   Action = "release"
	Stop      Action = "stop"
	Reconnect Action = "repair"
	Save      Action = "save"
)

// Decision is the fate of one item.
type Decision struct {
	Action   Action
	Reason   Reason
	Evidence string
	// Orphan reports that the verdict was to remove it, even if something holds that back. It is
	// false for what a setting keeps on purpose.
	Orphan bool
	// Unsure reports that it is kept because evidence is missing.
	Unsure bool
	// Wanted reports that it is kept because the servers want its allocation.
	Wanted bool
	// Until, unless zero, is when time alone may change the decision.
	Until time.Time
}

// Acts reports whether the decision changes the host.
func (d Decision) Acts() bool { return d.Action != Keep && d.Action != "" }

func keep(reason Reason, evidence string) Decision {
	return Decision{Action: Keep, Reason: reason, Evidence: evidence}
}

func unsure(evidence string) Decision {
	return Decision{Action: Keep, Reason: Unverified, Evidence: evidence, Unsure: true}
}

func remove(reason Reason, evidence string) Decision {
	return Decision{Action: Remove, Reason: reason, Evidence: evidence, Orphan: true}
}

func (d Decision) until(moment time.Time) Decision {
	d.Until = moment
	return d
}
