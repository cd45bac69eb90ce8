package inventory

import "time"

// Namespace is what was seen of a network namespace.
type Namespace struct {
	Exists Fact   `json:"exists,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	// Wired reports that an interface other than loopback is up.
	Wired Fact `json:"wired,omitempty"`
}

// Network is a cached CNI attachment whose container ID is an allocation ID. The plugins'
// configuration, which may hold credentials, stays in the file.
type Network struct {
	Alloc     AllocID   `json:"alloc_id"`
	File      string    `json:"file"`
	Name      string    `json:"name,omitempty"`
	Interface string    `json:"interface,omitempty"`
	Addresses []string  `json:"addresses,omitempty"`
	Created   time.Time `json:"created,omitzero"`
	Job       Job       `json:"job,omitzero"`
	// HalfMade marks a network of Nomad's bridge that has no cache entry. File is then its lease.
	HalfMade bool `json:"half_made,omitempty"`

	NamespacePath string    `json:"namespace_path,omitempty"`
	Namespace     Namespace `json:"namespace,omitzero"`
	// HasRules reports that NAT rules name the allocation. A reboot leaves none.
	HasRules bool `json:"has_rules,omitempty"`

	// MissingPlugins are the plugins that a release needs and the agent's cni_path lacks.
	MissingPlugins []string `json:"missing_plugins,omitempty"`
	// Damage says why the cache entry could not be read.
	Damage string `json:"damage,omitempty"`
}
