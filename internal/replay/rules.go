package replay

import (
	"time"

	"reaper/internal/policy"
)

// Rules is the JSON form of the settings that the policy goes by.
type Rules struct {
	Grace      float64  `json:"grace_seconds"`
	StuckAfter float64  `json:"stuck_after_seconds"`
	KeepExited *float64 `json:"keep_exited_seconds"`
	Keep       []string `json:"keep"`
	MaxStops   int      `json:"max_stops"`

	StopProcesses   bool     `json:"stop_processes"`
	RemoveSecrets   bool     `json:"remove_secrets"`
	RemoveDirsAfter *float64 `json:"remove_dirs_after_seconds"`
	RepairNetworks  bool     `json:"repair_networks"`
}

// RulesOf converts settings for JSON.
func RulesOf(s policy.Settings) Rules {
	optional := func(d *time.Duration) *float64 {
		if d == nil {
			return nil
		}
		return new(d.Seconds())
	}
	return Rules{
		Grace: s.Grace.Seconds(), StuckAfter: s.StuckAfter.Seconds(), KeepExited: optional(s.KeepExited),
		Keep: append([]string{}, s.Keep...), MaxStops: s.MaxStops,
		StopProcesses: s.StopProcesses, RemoveSecrets: s.RemoveSecrets, RemoveDirsAfter: optional(s.RemoveDirsAfter), RepairNetworks: s.RepairNetworks,
	}
}

func (r Rules) settings() policy.Settings {
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	optional := func(seconds *float64) *time.Duration {
		if seconds == nil {
			return nil
		}
		return new(duration(*seconds))
	}
	return policy.Settings{
		Grace: duration(r.Grace), StuckAfter: duration(r.StuckAfter), KeepExited: optional(r.KeepExited), Keep: r.Keep, MaxStops: r.MaxStops,
		StopProcesses: r.StopProcesses, RemoveSecrets: r.RemoveSecrets, RemoveDirsAfter: optional(r.RemoveDirsAfter), RepairNetworks: r.RepairNetworks,
	}
}
