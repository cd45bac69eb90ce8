package host

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// Host is this machine.
type Host struct{}

// Namespace looks for the network namespace at path, but not into it. An empty path proves nothing.
func (Host) Namespace(path string) inventory.Namespace {
	if path == "" {
		return inventory.Namespace{}
	}
	// Docker leaves a plain file where a namespace was mounted.
	var filesystem unix.Statfs_t
	if err := unix.Statfs(path, &filesystem); errors.Is(err, fs.ErrNotExist) || err == nil && filesystem.Type != unix.NSFS_MAGIC {
		return inventory.Namespace{Exists: inventory.No}
	}
	info, err := os.Stat(path)
	if err != nil {
		return inventory.Namespace{}
	}
	return inventory.Namespace{Exists: inventory.Yes, Inode: inodeOf(info)}
}

// Wired looks for an interface that is up and not loopback. Mere presence is not enough: some
// tunnel modules put a device into every namespace.
func (Host) Wired(path string) inventory.Fact {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return inventory.Unknown
	}
	defer func() { _ = namespace.Close() }()
	handle, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return inventory.Unknown
	}
	defer handle.Close()
	links, err := handle.LinkList()
	if err != nil {
		return inventory.Unknown
	}
	return inventory.FactOf(slices.ContainsFunc(links, func(link netlink.Link) bool {
		return link.Attrs().Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp
	}))
}

// Locate finds the namespaces of a running container. Whether it is wired is looked up only for
// one in network mode none, as a pause container is.
func (h Host) Locate(c *inventory.Container) {
	if c.PID <= 0 || !c.State.Running() {
		return
	}
	path := procPath(c.PID, "ns/net")
	inode, err := namespaceOf(c.PID, "net")
	if err != nil {
		return // A process that cannot be seen does not show that its namespace is gone.
	}
	c.Namespace = inventory.Namespace{Exists: inventory.Yes, Inode: inode}
	c.MountNS, _ = namespaceOf(c.PID, "mnt")
	if c.NetworkMode == "none" {
		c.Namespace.Wired = h.Wired(path)
	}
}

// namespaceOf reads the inode from a link such as "net:[4026531840]". That costs less than following it.
func namespaceOf(pid int, kind string) (uint64, error) {
	link, err := os.Readlink(procPath(pid, "ns/"+kind))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(strings.Trim(strings.TrimPrefix(link, kind), ":[]"), 10, 64)
}
