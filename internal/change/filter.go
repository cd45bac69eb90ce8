package change

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/plugins/pkg/utils"
	"github.com/coreos/go-iptables/iptables"

	"reaper/internal/cni"
)

const (
	filter, forward = "filter", "FORWARD"
	// lockSeconds is how long iptables-legacy may wait for its lock.
	lockSeconds = 5
)

// jump is the rule by which the firewall plugin enters its chain.
var jump = []string{"-m", "comment", "--comment", cni.JumpComment, "-j", cni.AcceptChain}

// mark tells a jump of reaper's from one of the plugin's, which reaper never moves.
var mark = []string{"-m", "comment", "--comment", cni.MarkComment}

func placeOfJump(listed []string) int {
	// The first line is the policy.
	return slices.IndexFunc(listed[min(1, len(listed)):], func(line string) bool {
		return strings.HasSuffix(line, `"`+cni.JumpComment+`" -j `+cni.AcceptChain)
	})
}

// eachAddress calls do with the iptables of each address's family. Only one call runs at a time,
// since all attachments share what it changes.
func (r *repair) eachAddress(do func(*iptables.IPTables, netip.Prefix) error) error {
	r.shared.Lock()
	defer r.shared.Unlock()
	for _, address := range r.entry.Prefixes() {
		family := iptables.ProtocolIPv4
		if address.Addr().Is6() {
			family = iptables.ProtocolIPv6
		}
		if r.iptables[family] == nil {
			ipt, err := iptables.New(iptables.IPFamily(family), iptables.Timeout(lockSeconds))
			if err != nil {
				return err
			}
			r.iptables[family] = ipt
		}
		if err := do(r.iptables[family], address); err != nil {
			return err
		}
	}
	return nil
}

// restoreJumps writes the jump from FORWARD before the firewall plugin can. The plugin would put it
// first, ahead of the operator's drops, and leaves alone one that is there.
func (r *repair) restoreJumps(ctx context.Context) error {
	r.forwardChains = map[netip.Prefix][]string{}
	return r.eachAddress(func(ipt *iptables.IPTables, address netip.Prefix) (err error) {
		listed, err := ipt.List(filter, forward)
		if at := placeOfJump(listed); err == nil && (at < 0 || at > 0 && r.JumpFirst) {
			if err = r.placeJump(ctx, ipt, address.Addr()); err == nil {
				listed, err = ipt.List(filter, forward)
			}
		}
		r.forwardChains[address] = listed
		return err
	})
}

func (r *repair) placeJump(ctx context.Context, ipt *iptables.IPTables, address netip.Addr) error {
	admin := r.setup.Firewall.IptablesAdminChainName
	for _, chain := range []string{cni.AcceptChain, admin} {
		if err := utils.EnsureChain(ipt, filter, chain); err != nil {
			return err
		}
	}
	overrides := []string{"-m", "comment", "--comment", "CNI firewall plugin admin overrides", "-j", admin}
	if err := ipt.InsertUnique(filter, cni.AcceptChain, 1, overrides...); err != nil {
		return err
	}
	place, err := r.Cache.PlaceForJump(ctx, address)
	if err != nil {
		return err
	}
	return r.writeJump(ipt, place)
}

func (r *repair) writeJump(ipt *iptables.IPTables, place cni.JumpPlace) error {
	if err := errors.Join(ipt.DeleteIfExists(filter, forward, jump...), ipt.DeleteIfExists(filter, forward, mark...)); err != nil {
		return err
	}
	if r.JumpFirst {
		return ipt.Insert(filter, forward, 1, jump...)
	}
	write := func(offset int, rule []string) error {
		if place.Last {
			return ipt.Append(filter, forward, rule...)
		}
		return ipt.Insert(filter, forward, place.Ahead+offset, rule...)
	}
	if err := write(1, mark); err != nil {
		return err
	}
	return write(2, jump)
}

// restoreOrder moves a jump of reaper's behind the drops that have come after it, unless another repair has.
func (r *repair) restoreOrder(ctx context.Context) error {
	return r.eachAddress(func(ipt *iptables.IPTables, address netip.Prefix) error {
		place, err := r.Cache.PlaceForJump(ctx, address.Addr())
		if err != nil || !place.Bypasses {
			return err
		}
		return r.writeJump(ipt, place)
	})
}

// restoreAccepts runs the firewall plugin alone. If another reload has taken the jump meanwhile,
// the plugin has put it first, and it is moved to its place.
func (r *repair) restoreAccepts(ctx context.Context) error {
	failure := r.addAlone(ctx, r.setup.Firewall.Config)
	err := r.eachAddress(func(ipt *iptables.IPTables, address netip.Prefix) error {
		listed, err := ipt.List(filter, forward)
		if err != nil || placeOfJump(listed) != 0 || slices.Equal(listed, r.forwardChains[address]) {
			return err
		}
		return r.placeJump(context.WithoutCancel(ctx), ipt, address.Addr())
	})
	return cmp.Or(failure, err)
}

// restoreNomadsRule appends the rule that Nomad writes outside CNI, behind any of the operator's.
func (r *repair) restoreNomadsRule(context.Context) error {
	return r.eachAddress(func(ipt *iptables.IPTables, address netip.Prefix) error {
		subnet := address.Masked()
		if slices.Contains(r.nomadsRules, subnet) {
			return nil
		}
		err := ipt.AppendUnique(filter, cni.NomadChain, "-o", r.setup.Bridge(), "-d", subnet.String(), "-j", "ACCEPT")
		if err == nil {
			r.nomadsRules = append(r.nomadsRules, subnet)
		}
		return err
	})
}
