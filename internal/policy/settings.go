package policy

import (
	"encoding/json"
	"time"

	"reaper/internal/inventory"
)

// Settings are what the operator has chosen. The flags, the policy, snapshots and the JSON report
// all use this one type.
type Settings struct {
	Grace      time.Duration `json:"-"`
	StuckAfter time.Duration `json:"-"`
	// KeepExited is nil to follow the agent's gc.container setting.
	KeepExited *time.Duration `json:"-"`
	// Keep holds path.Match patterns for container, task and job names.
	Keep []string `json:"keep"`
	// MaxStops is the brake: how many running tasks may be stopped, History.Charged included.
	MaxStops           int  `json:"max_stops"`
	StopProcesses      bool `json:"stop_processes"`
	RemoveSecrets      bool `json:"remove_secrets"`
	RepairNetworks     bool `json:"repair_networks"`
	DeregisterServices bool `json:"deregister_services"`
	// RemoveDirsAbove, unless 0, is how full the disk may get, in percent, before directories go without a wait.
	RemoveDirsAbove int `json:"remove_dirs_above_percent"`
	// RemoveDirsAfter is nil to leave directories alone.
	RemoveDirsAfter *time.Duration `json:"-"`
}

// DeletesDirectories reports whether either switch for that is on.
func (s Settings) DeletesDirectories() bool { return s.RemoveDirsAfter != nil || s.RemoveDirsAbove > 0 }

// NeedsRoom reports whether the disk is fuller than --remove-dirs-above allows.
func (s Settings) NeedsRoom(disk inventory.Disk) bool {
	return s.RemoveDirsAbove > 0 && disk.Percent() > float64(s.RemoveDirsAbove)
}

// settingsJSON adds the durations, in seconds, to the fields that need no conversion.
type settingsJSON struct {
	Grace      seconds  `json:"grace_seconds"`
	StuckAfter seconds  `json:"stuck_after_seconds"`
	KeepExited *seconds `json:"keep_exited_seconds"`
	withoutMethods
	RemoveDirsAfter *seconds `json:"remove_dirs_after_seconds"`
}

type withoutMethods Settings

// MarshalJSON implements json.Marshaler.
func (s Settings) MarshalJSON() ([]byte, error) {
	s.Keep = append([]string{}, s.Keep...)
	return json.Marshal(settingsJSON{seconds(s.Grace), seconds(s.StuckAfter), (*seconds)(s.KeepExited), withoutMethods(s), (*seconds)(s.RemoveDirsAfter)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Settings) UnmarshalJSON(text []byte) error {
	var read settingsJSON
	err := json.Unmarshal(text, &read)
	*s = Settings(read.withoutMethods)
	s.Grace, s.StuckAfter = time.Duration(read.Grace), time.Duration(read.StuckAfter)
	s.KeepExited, s.RemoveDirsAfter = (*time.Duration)(read.KeepExited), (*time.Duration)(read.RemoveDirsAfter)
	return err
}

type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).Seconds()) }

func (s *seconds) UnmarshalJSON(text []byte) error {
	var count float64
	err := json.Unmarshal(text, &count)
	*s = seconds(count * float64(time.Second))
	return err
}
