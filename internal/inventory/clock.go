package inventory

import "time"

// Uptime is a reading of the kernel's clock, which nobody can set, and which starts again at each boot.
type Uptime struct {
	Boot    string        `json:"boot,omitempty"`
	Elapsed time.Duration `json:"elapsed_ns,omitempty"`
}

// Clock adds uptimes up across boots. It never jumps. It misses the time for which the host was off,
// and the end of each boot after it was last saved, so it can only be slow.
type Clock struct {
	// Total is what it showed at Uptime.
	Uptime Uptime        `json:"uptime"`
	Total  time.Duration `json:"total_ns"`
}

// At returns the clock at another uptime. One that is not known leaves it standing.
func (c Clock) At(now Uptime) Clock {
	switch now.Boot {
	case "":
		return c
	case c.Uptime.Boot:
		return Clock{now, c.Total + now.Elapsed - c.Uptime.Elapsed}
	}
	return Clock{now, c.Total + now.Elapsed}
}

// Moment is a moment by the calendar and by the Clock.
type Moment struct {
	Date time.Time `json:"date"`
	// Steady is nil in a moment that was stored before there was a Clock.
	Steady *time.Duration `json:"steady_ns,omitempty"`
}

// IsZero reports whether it is no moment.
func (m Moment) IsZero() bool { return m.Date.IsZero() }

// Since is the time that has passed since an earlier moment by both measures.
func (m Moment) Since(earlier Moment) time.Duration {
	passed := m.Date.Sub(earlier.Date)
	if m.Steady != nil && earlier.Steady != nil {
		return min(passed, *m.Steady-*earlier.Steady)
	}
	return passed
}
