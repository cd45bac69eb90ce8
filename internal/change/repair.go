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

	"github.com/vishvananda/netlink"

	"reaper/internal/cni"
	"reaper/internal/host"
	"reaper/internal/inventory"
)

var errTornDown = fmt.Errorf("its network was torn down: %w", inventory.ErrGone)

// repair is one attempt at putting an attachment's interface back.
type repair struct {
	*Networks
	file  string
	entry cni.Entry
	ns    *netNamespace
	note  cni.Note
}

// Repair attaches the pause container's namespace as the entry's lost one was attached, with the
// same addresses, and checks the result. It runs no DEL and never gives up a lease.
//
// It leaves its note for FinishRepair or UndoRepair, and may be called again whatever became of an
// earlier call. It returns inventory.ErrGone if Nomad has torn the network down, having undone
// whatever it did.
func (w *Networks) Repair(ctx context.Context, network inventory.Network, pause inventory.Container) error {
	defer w.lockAddresses(network.Addresses)()
	err := w.attempt(ctx, network, pause)
	if errors.Is(err, errTornDown) || errors.Is(err, errAttachedAfresh) {
		if failure := w.undo(ctx, network); failure != nil {
			return fmt.Errorf("the network changed, and the repair could not be undone: %w", failure)
		}
	}
	return err
}

func (w *Networks) attempt(ctx context.Context, network inventory.Network, pause inventory.Container) (err error) {
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	r := &repair{Networks: w, file: network.File}
	if err := r.readEntry(network); err != nil {
		return err
	}
	if r.ns, err = openPauseNamespace(pause); err != nil {
		return err
	}
	defer r.ns.close()

	// An earlier attempt may have come as far as replacing the entry.
	replaced := bytes.Equal(r.entry.Text, r.note.Replacement) && r.ns.isAt(r.entry.NamespacePath())
	if !replaced && (host.Host{}).Namespace(r.entry.NamespacePath()).Exists != inventory.No {
		return errors.New("the namespace that it was attached to is not known to be gone")
	}
	if !replaced || r.ns.check(r.entry) != nil {
		if err := r.begin(); err != nil {
			return err
		}
		if err := r.attach(ctx); err != nil {
			return err
		}
	}
	if err := r.ns.announce(r.entry.IfName); err != nil {
		return fmt.Errorf("announce its addresses: %w", err)
	}
	return nil
}

// readEntry reads the entry and an earlier attempt's note, and compares them with what was judged.
func (r *repair) readEntry(network inventory.Network) (err error) {
	switch r.entry, err = cni.ReadEntry(r.file); {
	case errors.Is(err, fs.ErrNotExist):
		return errTornDown
	case err != nil:
		return err
	}
	if note, err := r.Cache.ReadNote(r.file); err == nil && note.Covers(r.entry) {
		r.note = note
	}
	// What was judged may be the entry that an earlier attempt has replaced.
	original, _ := cni.ParseEntry(r.note.Entry)
	if !r.entry.Describes(network) && !original.Describes(network) {
		// Not errAttachedAfresh: a note here is the new attachment's, and is not to be undone.
		return errors.New("its cache entry has changed since it was judged")
	}
	switch leased, err := r.entry.Leased(); {
	case err != nil:
		return err
	case !leased && r.note.Namespace != "":
		return errTornDown
	case !leased:
		return errors.New("it does not hold a host-local lease on each of its addresses")
	}
	return nil
}

// openPauseNamespace opens the namespace once, so that nothing later depends on the process's number.
func openPauseNamespace(pause inventory.Container) (*netNamespace, error) {
	ns, err := openNetNamespace(fmt.Sprintf("/proc/%d/ns/net", pause.PID))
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
	if err := r.writeNote(r.file, r.note); err != nil {
		return err
	}
	return removeHostLinks(r.entry)
}

func madeByRepair(link netlink.Link, note cni.Note, e cni.Entry) bool {
	mac := e.HardwareAddress()
	return link.Attrs().Index == note.Link || mac != "" && link.Attrs().HardwareAddr.String() == mac
}

// attach runs the ADD, and replaces the entry if the result is right.
func (r *repair) attach(ctx context.Context) error {
	args, list, err := withStaticAddresses(r.entry)
	if err != nil {
		return err
	}
	descriptor := descriptorPath(r.ns.file)
	// Stopping between two plugins keeps the later ones from adding rules that Nomad has just deleted.
	result, err := r.add(ctx, args, list, descriptor, func() error { return errors.Join(r.noteLink(), r.stillAttached()) })
	if err != nil {
		if changed := r.stillAttached(); changed != nil {
			return changed
		}
		return err
	}
	replacement, err := replacementOf(r.entry, result, descriptor, r.note.Namespace)
	if err != nil {
		return fmt.Errorf("read the plugins' result: %w", err)
	}
	if !slices.Equal(replacement.Prefixes(), r.entry.Prefixes()) {
		return fmt.Errorf("the plugins gave it the addresses %v, not %v", replacement.Prefixes(), r.entry.Prefixes())
	}
	if err := r.ns.check(replacement); err != nil {
		return fmt.Errorf("the plugins succeeded, but %w", err)
	}

	r.note.Replacement = replacement.Text
	if err := r.writeNote(r.file, r.note); err != nil {
		return err
	}
	if err := r.stillAttached(); err != nil {
		return err
	}
	if err := replaceOnHost(r.file, replacement.Text); err != nil {
		return fmt.Errorf("replace the cache entry: %w", err)
	}
	r.entry = replacement
	return r.stillAttached()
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
	return r.writeNote(r.file, r.note)
}

// stillAttached checks that Nomad has left the entry and its leases alone.
func (r *repair) stillAttached() error {
	switch now, err := cni.ReadEntry(r.file); {
	case errors.Is(err, fs.ErrNotExist):
		return errTornDown
	case err != nil:
		return err
	case !bytes.Equal(now.Text, r.entry.Text):
		return errAttachedAfresh
	}
	leased, err := r.entry.Leased()
	if err == nil && !leased {
		return errTornDown
	}
	return err
}
