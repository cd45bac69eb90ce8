package inventory

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Role is the part that a container's name gives it in an allocation.
type Role string

// The roles of a container.
const (
	RoleTask  Role = "task"
	RolePause Role = "pause"
	RoleOther Role = "other"
)

// Ownership says whose a container is.
type Ownership string

// The answers to "whose is it?". Only a container that is Ours is ever touched.
const (
	Ours Ownership = "ours"
	// Presumed has a name like Nomad's, and was not inspected.
	Presumed   Ownership = "presumed"
	OtherAgent Ownership = "other-agent"
	Mismatch   Ownership = "mismatch"
	NotNomad   Ownership = "not-nomad"
)

// Identity is what a container's name, label and binds say about it.
type Identity struct {
	Owner Ownership
	Role  Role
	// Alloc is the allocation that the container claims, whether or not the claim holds.
	Alloc AllocID
	Task  string
	// Evidence is a sentence that gives the signs.
	Evidence string
}

const pausePrefix = "nomad_init_"

// Identify decides whose a container is. allocDirs are the spellings of this agent's alloc_dir.
//
// No one sign is enough: anyone can pick a name, and an image committed from a task carries the
// task's label. Only the bind's source is beyond a job's or an image's control.
func Identify(c Container, allocDirs []string) Identity {
	id := identityFromName(c.Name)
	switch {
	case id.Role == RoleOther && c.AllocLabel == "":
		return id.as(NotNomad, "its name is not of Nomad's making")
	case id.Role == RoleOther:
		id.Alloc, _ = ParseAllocID(c.AllocLabel)
		return id.as(Mismatch, "it has Nomad's label, but its name is not of Nomad's making")
	case c.AllocLabel != "" && c.AllocLabel != string(id.Alloc):
		return id.as(Mismatch, "its name and its label give different allocations")
	case !c.Inspected:
		return id.as(Presumed, "its name is of Nomad's making; it was not inspected")
	case id.Role == RolePause && c.NetworkMode != "none":
		return id.as(Mismatch, "it is named like a pause container, but its network mode is not none")
	case id.Role == RolePause:
		return id.as(Ours, "its name and network mode are those of a pause container")
	case c.Engine == Docker && c.AllocLabel == "":
		return id.as(Mismatch, "it is named like a task, but lacks the label that Nomad's Docker driver always sets")
	}
	return id.byBind(c, allocDirs)
}

func (id Identity) byBind(c Container, allocDirs []string) Identity {
	verdict := id.as(Mismatch, "it is named like a task, but does not bind that allocation's directory")
	for _, source := range c.AllocBinds {
		dir, alloc, ok := splitAllocBind(source)
		switch {
		case !ok || alloc != id.Alloc:
		case !slices.Contains(allocDirs, dir):
			verdict = id.as(OtherAgent, fmt.Sprintf("it binds %s, which is outside this agent's alloc_dir", source))
		case c.AllocLabel == "":
			return id.as(Ours, fmt.Sprintf("its name and its bind of %s agree", source))
		default:
			return id.as(Ours, fmt.Sprintf("its name, its label and its bind of %s agree", source))
		}
	}
	return verdict
}

func (id Identity) as(owner Ownership, evidence string) Identity {
	id.Owner, id.Evidence = owner, evidence
	return id
}

// NamedAllocation returns the allocation that a container's name claims, or "".
func NamedAllocation(name string) AllocID { return identityFromName(name).Alloc }

// identityFromName takes the ID from the end of the name, since a task's name may hold a UUID too.
func identityFromName(name string) Identity {
	cut := max(len(name)-AllocIDLength, 0)
	head := name[:cut]
	alloc, ok := ParseAllocID(name[cut:])
	switch {
	case ok && head == pausePrefix:
		return Identity{Role: RolePause, Alloc: alloc}
	case ok && len(head) > 1 && strings.HasSuffix(head, "-"):
		return Identity{Role: RoleTask, Alloc: alloc, Task: head[:len(head)-1]}
	}
	return Identity{Role: RoleOther}
}

// splitAllocBind takes apart <dir>/<allocation ID>/alloc.
func splitAllocBind(source string) (dir string, id AllocID, ok bool) {
	allocDir, found := strings.CutSuffix(path.Clean(source), "/alloc")
	id, ok = ParseAllocID(path.Base(allocDir))
	return strings.TrimSuffix(path.Dir(allocDir), "/"+SavedDir), id, found && ok
}
