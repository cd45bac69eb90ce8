package change

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"reaper/internal/cni"
	"reaper/internal/host"
	"reaper/internal/inventory"
)

// Release undoes an attachment with a CNI DEL, checks that its leases are gone, runs afterwards,
// and only then deletes the cache entry: until the very end, a pass that is killed leaves the next
// one its record of the work. It returns inventory.ErrGone if someone else has released it.
func (w *Networks) Release(ctx context.Context, n inventory.Network, afterwards func() error) error {
	// Of two dead attachments with one address, the second must see that the first is gone.
	defer w.lockAddresses(n.Addresses)()
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()

	e, err := sameEntry(n)
	if err != nil {
		return err
	}
	if err := w.detach(ctx, e, n); err != nil {
		return err
	}
	if err := forgetFlowsTo(n.Addresses, n.Ports); err != nil {
		return err
	}
	switch leases, err := e.Leases(); {
	case err != nil:
		return fmt.Errorf("check that its lease is gone: %w", err)
	case len(leases) > 0:
		return fmt.Errorf("the CNI plugins left its lease %s; check that root can write there", leases[0])
	}
	// A lease may already be another allocation's.
	if err := afterwards(); err != nil || n.FileIsLease() {
		return err
	}
	if err := w.dropNote(n.File); err != nil {
		return err
	}
	return unlinkOnHost(n.File)
}

// sameEntry reads the attachment's entry again. A DEL goes by the allocation's ID, and would take a newer attachment as well.
func sameEntry(n inventory.Network) (cni.Entry, error) {
	e, err := cni.Reread(n)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return e, inventory.ErrGone
	case err == nil && !e.Describes(n):
		return e, errAttachedAfresh
	}
	return e, err
}

// detach picks the namespace for the DEL: the real one while it exists, else none.
func (w *Networks) detach(ctx context.Context, e cni.Entry, n inventory.Network) error {
	list, err := e.Plugins()
	if err != nil {
		return err
	}
	// A stand-in is only an improvement: the plugin fails with one if the rules have gone
	// meanwhile, and what a plain DEL leaves is found as stale rules.
	if n.MayHaveRules() && n.Namespace.Wired != inventory.Yes && cni.Masquerades(list) {
		if path, discard, err := standIn(e.IfName, e.Prefixes()); err == nil {
			defer discard()
			if w.delOwn(ctx, e, list, n.File, path) == nil {
				return nil
			}
		}
	}
	if n.Namespace.Exists == inventory.Yes {
		err := w.delOwn(ctx, e, list, n.File, n.NamespacePath)
		if err == nil {
			return nil
		}
		// Docker takes the namespace away when the pause container stops, and a plugin fails on the file that is left.
		if n.Namespace = (host.Host{}).Namespace(n.NamespacePath); n.Namespace.Exists == inventory.No {
			if e, err = sameEntry(n); err != nil {
				return err
			}
			return w.detach(ctx, e, n)
		}
		// After a flush, an older plugin deletes the interface and then fails on its masquerade rules.
		if !cni.Masquerades(list) || (host.Host{}).Wired(n.NamespacePath) != inventory.No {
			return err
		}
	}
	return w.delOwn(ctx, e, list, n.File, "")
}

// delOwn leaves out the firewall plugin unless the addresses are surely the entry's own. That
// plugin deletes by address alone, and would cut a new holder off from every other machine.
func (w *Networks) delOwn(ctx context.Context, e cni.Entry, list *libcni.NetworkConfigList, file, namespace string) error {
	if !w.Cache.OwnsAddresses(e, file, list) {
		list = withPlugins(list, slices.DeleteFunc(slices.Clone(list.Plugins), isFirewall)...)
	}
	return w.del(ctx, e, list, namespace)
}

func isFirewall(plugin *libcni.PluginConfig) bool { return plugin.Network.Type == "firewall" }
