package change

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/containernetworking/cni/libcni"
	"golang.org/x/sys/unix"

	"reaper/internal/cni"
	"reaper/internal/host"
	"reaper/internal/inventory"
)

// UndoRepair takes back the interface and the rules of a repair whose allocation has been stopped,
// and drops the note. A lease and its entry stay for Nomad, or for Release. A repair that left the
// interface alone is taken back only if Nomad has torn the network down, since until then the
// allocation may be serving its last requests. Where no repair has begun it does nothing.
func (w *Networks) UndoRepair(ctx context.Context, network inventory.Network) (undone bool, err error) {
	defer w.lockAddresses(network.Addresses)()
	return w.undo(ctx, network)
}

func (w *Networks) undo(ctx context.Context, network inventory.Network) (undone bool, err error) {
	// A port rule that stayed would shadow the replacement, so a shutdown does not cut this short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), networkTimeout)
	defer cancel()
	mended, begun := w.mended.LoadAndDelete(network.File)
	note, err := w.Cache.ReadNote(network.File)
	if errors.Is(err, fs.ErrNotExist) {
		if !begun {
			return false, nil
		}
		note, err = mended.(cni.Note), nil
	}
	if err != nil {
		return false, err
	}
	e, err := cni.ParseEntry(note.Entry)
	if err != nil {
		return false, err
	}
	if leases, err := e.Leases(); note.Namespace == "" && (err != nil || len(leases) > 0) {
		return false, err
	}
	// After a new attachment the rules are that one's, since they are named after the allocation.
	if err = w.takeBack(ctx, note, e, network); err != nil && !errors.Is(err, errAttachedAfresh) {
		return false, err
	}
	return err == nil, w.dropNote(network.File)
}

func (w *Networks) takeBack(ctx context.Context, note cni.Note, e cni.Entry, network inventory.Network) error {
	if err := stillNoted(note, e, network.File); err != nil {
		return err
	}
	unlinked := removeRepairedLink(note, e)
	if err := cmp.Or(w.delKeepingLeases(ctx, note, e, network.File), unlinked); err != nil {
		return err
	}
	// The repair may have written its entry just after Nomad deleted the old one.
	now, _ := cni.ReadEntry(network.File) // An entry that cannot be read stays.
	if leases, err := e.Leases(); err == nil && len(leases) == 0 && note.Covers(now) && bytes.Equal(now.Text, note.Replacement) {
		if err := unlinkOnHost(network.File); err != nil {
			return err
		}
	}
	if err := w.ReleaseUnleased(ctx, e.NetworkName, e.Addresses()...); err != nil && !errors.Is(err, inventory.ErrGone) {
		return err
	}
	return forgetFlowsTo(e.Addresses(), network.Ports)
}

// stillNoted returns errAttachedAfresh if Nomad has made, or is making, a new attachment in place of
// the noted one. A set-up takes its lease first and writes its entry last, whereas a teardown frees
// the lease before it deletes the entry. So the entry is read first.
func stillNoted(note cni.Note, noted cni.Entry, file string) error {
	now, err := cni.ReadEntry(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if len(now.Text) > 0 && !note.Covers(now) {
		return errAttachedAfresh
	}
	leases, err := noted.Leases()
	if err != nil {
		return err
	}
	other, err := noted.HoldsOtherLease()
	if other || len(now.Text) == 0 && len(leases) > 0 {
		return errAttachedAfresh
	}
	return err
}

func removeRepairedLink(note cni.Note, e cni.Entry) error {
	if note.Namespace == "" || (host.Host{}).Namespace(note.Namespace).Exists == inventory.No {
		return nil
	}
	ns, err := openNetNamespace(note.Namespace)
	if err != nil {
		return fmt.Errorf("open its namespace: %w", err)
	}
	defer ns.close()
	link, err := ns.link(e.IfName)
	if link == nil || !madeByRepair(link, note, e) {
		return err
	}
	if err := ns.links.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete its interface: %w", err)
	}
	return nil
}

// delKeepingLeases runs the DEL of each plugin by itself, since the one that broke the ADD must not
// keep the others from running. It stops as soon as an agent that has started attaches the allocation afresh.
func (w *Networks) delKeepingLeases(ctx context.Context, note cni.Note, e cni.Entry, file string) error {
	original, err := e.Plugins()
	if err != nil {
		return err
	}
	args, list, err := withStaticAddresses(e)
	if err != nil {
		return err
	}
	var failure error
	for _, plugin := range slices.Backward(list.Plugins) {
		if err := stillNoted(note, e, file); err != nil {
			return err
		}
		// Nomad may free the address at any moment, so this is asked at the last one.
		if isFirewall(plugin) && !w.Cache.OwnsAddresses(e, file, original) {
			continue
		}
		failure = cmp.Or(failure, w.delOutside(ctx, args, withPlugins(list, plugin)))
	}
	return failure
}

// delOutside runs a DEL that cannot reach the allocation's namespace.
func (w *Networks) delOutside(ctx context.Context, e cni.Entry, list *libcni.NetworkConfigList) error {
	if cni.Masquerades(list) {
		if path, discard, err := standIn(e.IfName, e.Prefixes()); err == nil {
			defer discard()
			// The plugin fails with a stand-in if the rules have gone.
			if w.del(ctx, e, list, path) == nil {
				return nil
			}
		}
	}
	return w.del(ctx, e, list, "")
}
