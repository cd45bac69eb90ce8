package change

import (
	"fmt"
	"os"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
)

// standIn makes a throwaway namespace, joined to nothing, with the attachment's interface and
// addresses. The bridge and ptp plugins delete masquerade rules only for addresses that they find
// on that interface, so a DEL with no namespace leaves the rules for good. The rules are named
// after the allocation, which makes this safe even when another has the address now.
func standIn(e cni.Entry) (path string, discard func(), err error) {
	namespace, err := emptyNamespace()
	if err != nil {
		return "", nil, err
	}
	discard = func() { _ = namespace.Close() }
	if err := furnish(namespace, e); err != nil {
		discard()
		return "", nil, err
	}
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(namespace)), discard, nil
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

func furnish(namespace netns.NsHandle, e cni.Entry) error {
	handle, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	link := netlink.NewVeth(netlink.NewLinkAttrs())
	link.Name, link.PeerName = e.IfName, "standin"
	if err := handle.LinkAdd(link); err != nil {
		return err
	}
	for _, ip := range e.Result.IPs {
		address, err := netlink.ParseAddr(ip.Address.String())
		if err != nil {
			return err
		}
		if err := handle.AddrAdd(link, address); err != nil {
			return err
		}
	}
	return nil
}
