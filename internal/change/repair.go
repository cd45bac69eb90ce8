package change

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

var errTornDown = errors.New("its network was torn down")

// Repair puts the parts of a live allocation's network back, and touches no other part. It never
// gives up a lease. Whether the whole path works afterwards is for a new look to say.
//
// FinishRepair or UndoRepair must follow. It may be called again whatever became of an earlier call.
// If Nomad has torn the network down, it returns inventory.ErrUndone, or with nothing to undo inventory.ErrGone.
func (w *Networks) Repair(ctx context.Context, m inventory.Mend) error {
	defer w.lockAddresses(m.Addresses)()
	w.paths.begin()
	err := cmp.Or(w.mend(ctx, m), w.paths.end())
	if !errors.Is(err, errTornDown) && !errors.Is(err, errAttachedAfresh) {
		return err
	}
	switch undone, failure := w.undo(ctx, m.Network); {
	case failure != nil:
		return fmt.Errorf("the network changed, and the repair could not be undone: %w", failure)
	case undone:
		return fmt.Errorf("%w, and %w", err, inventory.ErrUndone)
	}
	return fmt.Errorf("%w: %w", err, inventory.ErrGone)
}

// repair is one attempt at mending an attachment.
type repair struct {
	*Networks
	inventory.Mend
	entry cni.Entry
	setup cni.Setup
	// replacement is the entry that describes the mended attachment, if the old one does not.
	replacement cni.Entry
	// ns and note are for putting the interface back.
	ns   *netNamespace
	note cni.Note
	// forwardChains has FORWARD as it was once the jump was in place, for each address.
	forwardChains map[netip.Prefix][]string
}

func (w *Networks) mend(ctx context.Context, m inventory.Mend) error {
	ctx, cancel := context.WithTimeout(ctx, networkTimeout)
	defer cancel()
	r := &repair{Networks: w, Mend: m}
	if err := r.readEntry(m.Network); err != nil {
		return err
	}
	if err := r.checkAdminChains(ctx); err != nil {
		return err
	}
	w.mended.Store(r.File, cni.Note{Entry: r.entry.Text})
	for _, step := range []struct {
		needed bool
		what   string
		do     func(context.Context) error
	}{
		// The operator's rules in the admin chain must apply before any packet can arrive.
		{r.Mends(inventory.PartForward), "put back the jump from FORWARD", r.restoreJumps},
		{r.Mends(inventory.PartOrder), "move the jump behind the operator's drops", r.restoreOrder},
		{r.Mends(inventory.PartBridge), "put back the bridge", r.restoreBridge},
		{r.Mends(inventory.PartInterface), "put back the interface", r.restoreInterface},
		{r.Mends(inventory.PartMasquerade), "put back the masquerade rules", r.restoreMasquerade},
		{r.Mends(inventory.PartPorts), "put back the port rules", r.restorePorts},
		{r.Mends(inventory.PartForward), "put back the accept rules", r.restoreAccepts},
		{r.Mends(inventory.PartAdmin), "put back Nomad's accept rule", r.restoreNomadsRule},
		{r.Mends(inventory.PartReached), "move the jump from FORWARD", r.restoreJumps},
		{true, "forget the connections that lead nowhere", r.queueStrayFlows},
		// This comes last, so that the allocation answers even while the disk is full.
		{true, "replace the cache entry", r.replaceEntry},
	} {
		if !step.needed {
			continue
		}
		err := step.do(ctx)
		// Stopping here keeps the later steps from adding rules that Nomad has just deleted.
		if changed := r.stillAttached(); changed != nil {
			return changed
		}
		if err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return nil
}

// checkAdminChains catches a reload that has come since the decision.
func (r *repair) checkAdminChains(ctx context.Context) error {
	if len(r.Guarded) == 0 {
		return nil
	}
	now, err := r.Cache.Firewall(ctx, []inventory.Network{r.Network}, 0)
	if err != nil {
		return err
	}
	for _, chain := range r.Guarded {
		if len(now.AdminRules[chain]) == 0 {
			return fmt.Errorf("the operator's rules in %s have gone since it was judged", chain)
		}
	}
	return nil
}

// readEntry reads the entry and an earlier attempt's note, and compares them with what was judged.
func (r *repair) readEntry(network inventory.Network) (err error) {
	switch r.entry, err = cni.ReadEntry(r.File); {
	case errors.Is(err, fs.ErrNotExist):
		return errTornDown
	case err != nil:
		return err
	}
	if note, err := r.Cache.ReadNote(r.File); err == nil && note.Covers(r.entry) {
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
		return fmt.Errorf("it no longer holds a lease on each of its addresses: %w", inventory.ErrGone)
	}
	list, err := r.entry.Plugins()
	if err == nil {
		r.setup = cni.SetupOf(list)
	}
	return err
}

func (r *repair) replaceEntry(context.Context) error {
	if len(r.replacement.Text) == 0 || bytes.Equal(r.replacement.Text, r.entry.Text) {
		return nil
	}
	err := replaceOnHost(r.File, r.replacement.Text)
	if err == nil {
		r.entry = r.replacement
	}
	return err
}

// stillAttached checks that Nomad has left the entry and its leases alone.
func (r *repair) stillAttached() error {
	switch now, err := cni.ReadEntry(r.File); {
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
