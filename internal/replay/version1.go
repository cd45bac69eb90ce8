package replay

import (
	"encoding/json"

	"reaper/internal/inventory"
)

// version1 is the fields of format version 1 that have since moved.
type version1 struct {
	Snapshot struct {
		Traces map[inventory.AllocID]struct {
			SecretsMounts []string `json:"secrets_mounts"`
			FirewallRules int      `json:"firewall_rules"`
		} `json:"traces"`
	} `json:"snapshot"`
}

// migrateVersion1 completes a snapshot that was decoded from a file of format version 1.
func migrateVersion1(text []byte, s *inventory.Snapshot) error {
	var old version1
	if err := json.Unmarshal(text, &old); err != nil {
		return err
	}
	for id, moved := range old.Snapshot.Traces {
		traces := s.Traces[id]
		traces.Contents.Secrets = moved.SecretsMounts
		if moved.FirewallRules > 0 {
			traces.Rules = []inventory.RuleSet{{Count: moved.FirewallRules}}
		}
		s.Traces[id] = traces
	}
	// That format recorded all the links that its decisions rested on.
	for i := range s.Containers {
		s.Containers[i].LinksRead = true
	}
	return nil
}
