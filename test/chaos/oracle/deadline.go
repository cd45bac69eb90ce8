package oracle

import "time"

// deadline times one thing that is wrong while the host settles.
type deadline struct {
	since time.Time
	// delay is the last of Nomad's own delays that applied, and delayedAt when it last did.
	delay     Allowance
	delayedAt time.Time
}

// look takes in that the thing is still wrong, and which delay applies now, if any. It returns whether
// to go on waiting, and the allowance that is used. With neither, the thing is a violation.
func (d *deadline) look(now time.Time, delay Allowance, patience time.Duration) (wait bool, used Allowance) {
	if d.since.IsZero() {
		d.since = now
	}
	if delay != "" {
		d.delay, d.delayedAt = delay, now
	}
	switch {
	case now.Sub(d.since) <= patience:
		return true, ""
	case delay == NotStarted: // It can last for hours, where the retries of a kill end in minutes.
		return false, delay
	case now.Sub(d.delayedAt) <= patience:
		return true, d.delay
	}
	return false, ""
}
