package inventory

import (
	"fmt"
	"time"
)

// Registration is one row of Nomad's own service catalogue.
type Registration struct {
	ID        string  `json:"id"`
	Service   string  `json:"service"`
	Namespace string  `json:"namespace"`
	Alloc     AllocID `json:"alloc_id"`
	NodeID    string  `json:"node_id"`
	Address   string  `json:"address"`
	Port      int     `json:"port"`
}

// Endpoint is where it sends the service's users.
func (r Registration) Endpoint() string { return fmt.Sprintf("%s port %d", r.Address, r.Port) }

// Node is the servers' record of this node. It is read only for a finding.
type Node struct {
	// TakesWork reports that it is ready, eligible and not draining.
	TakesWork Fact `json:"takes_work,omitempty"`
	// VolumePaths are those of the host volumes that it offers.
	VolumePaths []string `json:"volume_paths,omitempty"`
}

// JobState is what the servers say of a job now. The copy inside an allocation's record is never stopped.
type JobState struct {
	// Wanted is no for a job that is stopped or gone.
	Wanted  Fact   `json:"wanted,omitempty"`
	Version uint64 `json:"version,omitempty"`
}

// Disk is the file system of alloc_dir.
type Disk struct {
	Used      int64 `json:"used_bytes"`
	Available int64 `json:"available_bytes"`
	// Reclaimable is what each engine could free by pruning. It is read only for a finding.
	Reclaimable map[Engine]int64 `json:"reclaimable_bytes,omitempty"`
}

// Percent is how full it is, as Nomad and df work that out.
func (d Disk) Percent() float64 { return 100 * float64(d.Used) / float64(max(d.Used+d.Available, 1)) }

// HostVolume is a directory in host_volumes_dir that is named as a dynamic host volume's is.
type HostVolume struct {
	Path    string    `json:"path"`
	Created time.Time `json:"created"`
}
