package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"path/filepath"
	"slices"
	"syscall"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netlink"

	"reaper/internal/cni"
	"reaper/internal/host"
	"reaper/internal/inventory"
)

// restoreInterface attaches the pause container's namespace as the entry's lost one was attached,
// with the same addresses, and checks the result. It runs no DEL, and leaves a note for FinishRepair.
func (r *repair) restoreInterface(ctx context.Context) (err error) {
	if r.ns, err = openPauseNamespace(r.Pause); err != nil {
		return err
	}
	defer r.ns.close()

	// An earlier attempt may have come as far as a working interface, and may have replaced the entry.
	noted, _ := cni.ParseEntry(r.note.Replacement)
	madeHere := len(noted.Text) > 0 && r.ns.isAt(noted.NamespacePath())
	replaced := madeHere && bytes.Equal(r.entry.Text, noted.Text)
	if !replaced && (host.Host{}).Namespace(r.entry.NamespacePath()).Exists != inventory.No {
		return errors.New("the namespace that it was attached to is not known to be gone")
	}
	if !madeHere || r.ns.check(noted) != nil {
		if err := r.begin(); err != nil {
			return err
		}
		if noted, err = r.attach(ctx); err != nil {
			return err
		}
	}
	if err := r.ns.announce(r.entry.IfName); err != nil {
		return fmt.Errorf("announce its addresses: %w", err)
	}
	r.replacement = noted
	return r.routeLoopback(noted)
}

// openPauseNamespace opens the namespace once, so that nothing later depends on the process's number.
func openPauseNamespace(pause inventory.Container) (*netNamespace, error) {
	ns, err := openNetNamespace(fmt.Sprintf("/proc/%d/ns/net", pause.PID))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("its pause container has stopped: %w", inventory.ErrGone)
	}
	if err != nil {
		return nil, fmt.Errorf("open the pause container's namespace: %w", err)
	}
	if ns.info.Sys().(*syscall.Stat_t).Ino != pause.Namespace.Inode || ns.isAt("/proc/self/ns/net") {
		ns.close()
		return nil, errors.New("the pause container's process is not in the namespace that was judged")
	}
	return ns, nil
}

// begin notes the repair, and clears away the interfaces that would be in the ADD's way.
func (r *repair) begin() error {
	// Nomad's check at a restart compares the path with Docker's, letter by letter. Docker keeps all
	// its namespaces in one directory, and the old entry has Docker's spelling of that.
	path, err := r.ns.pathIn(filepath.Dir(r.entry.NamespacePath()))
	if err != nil {
		return err
	}
	link, err := r.ns.link(r.entry.IfName)
	if err != nil {
		return err
	}
	if link != nil {
		halfMade := r.note.Namespace == path && (madeByRepair(link, r.note, r.entry) || !r.ns.mayWork(link))
		if !halfMade {
			return fmt.Errorf("its namespace has an interface %s that reaper is not known to have made; replace the allocation if that does not work", r.entry.IfName)
		}
		if err := r.ns.links.LinkDel(link); err != nil {
			return fmt.Errorf("delete the half-made interface: %w", err)
		}
	}
	r.note = cni.Note{Entry: r.entry.Text, Namespace: path}
	// An entry that names this namespace is an earlier attempt's replacement, and stays known as one.
	if r.entry.NamespacePath() == path {
		r.note.Replacement = r.entry.Text
	}
	if err := r.writeNote(r.File, r.note); err != nil {
		return err
	}
	return removeHostLinks(r.entry)
}

func madeByRepair(link netlink.Link, note cni.Note, e cni.Entry) bool {
	mac := e.HardwareAddress()
	return link.Attrs().Index == note.Link || mac != "" && link.Attrs().HardwareAddr.String() == mac
}

// attach runs the ADD, and notes the entry that is to replace the old one if the result is right.
func (r *repair) attach(ctx context.Context) (cni.Entry, error) {
	args, list, err := withStaticAddresses(r.entry)
	if err != nil {
		return cni.Entry{}, err
	}
	// Their rules outlast the interface, and are parts of their own.
	list.Plugins = slices.DeleteFunc(list.Plugins, func(p *libcni.PluginConfig) bool { return isFirewall(p) || p.Network.Type == "portmap" })
	descriptor := descriptorPath(r.ns.file)
	result, err := r.add(ctx, args, list, descriptor, func() error { return errors.Join(r.noteLink(), r.stillAttached()) })
	if err != nil {
		// A later plugin may be what guards the interface, as that of a service mesh does.
		return cni.Entry{}, errors.Join(err, removeRepairedLink(r.note, r.entry))
	}
	replacement, err := replacementOf(r.entry, result, descriptor, r.note.Namespace)
	if err != nil {
		return cni.Entry{}, fmt.Errorf("read the plugins' result: %w", err)
	}
	if !slices.Equal(replacement.Prefixes(), r.entry.Prefixes()) {
		return cni.Entry{}, fmt.Errorf("the plugins gave it the addresses %v, not %v", replacement.Prefixes(), r.entry.Prefixes())
	}
	if err := r.ns.check(replacement); err != nil {
		return cni.Entry{}, fmt.Errorf("the plugins succeeded, but %w", err)
	}
	r.note.Replacement = replacement.Text
	return replacement, r.writeNote(r.File, r.note)
}

// noteLink notes the interface as the repair's own, as soon as a plugin has made it.
func (r *repair) noteLink() error {
	if r.note.Link != 0 {
		return nil
	}
	link, err := r.ns.link(r.entry.IfName)
	if link == nil {
		return err
	}
	r.note.Link = link.Attrs().Index
	return r.writeNote(r.File, r.note)
}
