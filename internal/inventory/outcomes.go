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

// JobVersion names one version of one job. A job that is purged and run again counts from 0 again.
type JobVersion struct {
	CreateIndex uint64 `json:"create_index"`
	Version     uint64 `json:"version"`
}

// JobState is what the servers say of a job now. The copy inside an allocation's record is never stopped.
type JobState struct {
	// Wanted is no for a job that is stopped or gone.
	Wanted  Fact       `json:"wanted,omitempty"`
	Version JobVersion `json:"version,omitzero"`
}

// Disk is the file system of alloc_dir.
type Disk struct {
	Used      int64 `json:"used_bytes"`
	Available int64 `json:"available_bytes"`
	// Inodes is 0 on a file system that has no fixed number of them.
	Inodes     int64 `json:"inodes,omitempty"`
	FreeInodes int64 `json:"free_inodes,omitempty"`
	// Reclaimable is what each engine could free by pruning. It is read only for a finding.
	Reclaimable map[Engine]int64 `json:"reclaimable_bytes,omitempty"`
}

// Percent is how full it is, in bytes as Nomad and df work that out, or in inodes if that is more.
func (d Disk) Percent() float64 {
	return 100 * max(float64(d.Used)/float64(max(d.Used+d.Available, 1)), float64(d.Inodes-d.FreeInodes)/float64(max(d.Inodes, 1)))
}

// Full reports whether it has less than a new allocation needs for its directories, logs and artifacts.
func (d Disk) Full() bool {
	return d.Used > 0 && d.Available < 16<<20 || d.Inodes > 0 && d.FreeInodes < 100
}

// HostVolume is a directory in host_volumes_dir that is named as a dynamic host volume's is.
type HostVolume struct {
	Path    string    `json:"path"`
	Created time.Time `json:"created"`
}
