package change

import (
	"fmt"
	"net/netip"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// standIn makes a throwaway namespace, joined to nothing, with the attachment's interface and
// addresses. The bridge and ptp plugins delete masquerade rules only for addresses that they find
// on that interface, so a DEL with no namespace leaves the rules for good. The rules are named
// after the allocation, which makes this safe even when another has the address now.
func standIn(ifName string, addresses []netip.Prefix) (path string, discard func(), err error) {
	namespace, err := emptyNamespace()
	if err != nil {
		return "", nil, err
	}
	discard = func() { _ = namespace.Close() }
	if err := furnish(namespace, ifName, addresses); err != nil {
		discard()
		return "", nil, err
	}
	return descriptorPath(namespace), discard, nil
}

// descriptorPath is a path by which a plugin reaches a namespace that reaper holds open.
func descriptorPath(namespace netns.NsHandle) string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(namespace))
}

func emptyNamespace() (netns.NsHandle, error) {
	type made struct {
		namespace netns.NsHandle
		err       error
	}
	result := make(chan made)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			result <- made{netns.None(), err}
			return
		}
		defer func() { _ = home.Close() }()
		namespace, err := netns.New()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		result <- made{namespace, err}
	}()
	r := <-result
	return r.namespace, r.err
}

func furnish(namespace netns.NsHandle, ifName string, addresses []netip.Prefix) error {
	handle, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName = ifName, "standin"
	if err := handle.LinkAdd(link); err != nil {
		return err
	}
	for _, prefix := range addresses {
		address, err := netlink.ParseAddr(prefix.String())
		if err != nil {
			return err
		}
		if err := handle.AddrAdd(link, address); err != nil {
			return err
		}
	}
	return nil
}
