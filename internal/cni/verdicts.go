package cni

import (
	"context"
	"net/netip"
	"slices"
	"strings"
)

// verdict is a rule that accepts or drops.
type verdict struct {
	*rule
	// via is the index of the rule that leads to it, among those that the search began with.
	via int
	// certain reports that it applies to every packet that no earlier verdict has dealt with.
	certain bool
}

func (v verdict) drops() bool { return v.target != "ACCEPT" }

// verdicts lists in order the verdicts that a packet may meet in the rules, following jumps.
func (t *table) verdicts(rules []*rule, mayMatch func(*rule) bool) []verdict {
	var found []verdict
	// No chain is searched twice to the same end, which bounds the work.
	type visit struct {
		chain   string
		certain bool
	}
	searched := map[visit]bool{}
	var search func(rules []*rule, via int, certain bool)
	search = func(rules []*rule, via int, certain bool) {
		for _, r := range rules {
			switch always := certain && !r.conditional; {
			case !mayMatch(r):
			case r.target == "ACCEPT" || r.target == "DROP" || r.target == "REJECT":
				found = append(found, verdict{r, via, always})
			case r.target == "RETURN" && !r.conditional:
				return
			case r.target == "RETURN":
				certain = false
			case !searched[visit{r.target, always}]:
				searched[visit{r.target, always}] = true
				search(t.chains[r.target], via, always)
			}
		}
	}
	for i := range rules {
		search(rules[i:i+1], i, true)
	}
	return found
}

// mayBeNew reports whether the rule may match the first packet of a connection.
func (r *rule) mayBeNew() bool {
	return (r.states == "" || strings.Contains(r.states, "NEW") || strings.Contains(r.states, "DNAT")) && !strings.Contains(r.protocol, "icmp")
}

// aheadOfJump lists the rules of FORWARD that come before the jump to AcceptChain, or before where reaper would put that.
func (t *table) aheadOfJump() []*rule {
	rules := t.chains["FORWARD"]
	if jump := slices.IndexFunc(rules, func(r *rule) bool { return r.target == AcceptChain }); jump >= 0 {
		return rules[:jump]
	}
	return t.othersInForward()[:t.placeForJump()]
}

// placeForJump is how many rules of FORWARD stay ahead of the jump to AcceptChain: all of them, or
// those before the first that settles every packet. If that one leads to a chain with particular
// drops of its own, going ahead of it would open what they close, so the jump goes last.
func (t *table) placeForJump() int {
	rules := t.othersInForward()
	all := t.verdicts(rules, func(*rule) bool { return true })
	last := slices.IndexFunc(all, func(v verdict) bool { return v.certain })
	if last < 0 || slices.ContainsFunc(all[:last], func(v verdict) bool { return v.via == all[last].via && v.drops() }) {
		return len(rules)
	}
	return all[last].via
}

// bypassedDrop finds a rule that should be ahead of a jump of reaper's, and is behind it. That is what
// becomes of a repair during a reload that pauses for long enough to seem over.
func (t *table) bypassedDrop() (verdict, bool) {
	forward := t.chains["FORWARD"]
	mark, jump := slices.IndexFunc(forward, isMark), slices.IndexFunc(forward, isJump)
	if mark < 0 || jump < mark {
		return verdict{}, false
	}
	place := t.placeForJump()
	behind := t.verdicts(t.othersInForward()[min(jump-1, place):place], func(*rule) bool { return true })
	if i := slices.IndexFunc(behind, verdict.drops); i >= 0 {
		return behind[i], true
	}
	return verdict{}, false
}

// JumpPlace is where in FORWARD the jump to AcceptChain belongs.
type JumpPlace struct {
	// Ahead is how many of the other rules stay ahead of it, and Last reports that those are all.
	Ahead int
	Last  bool
	// Bypasses reports that a jump of reaper's is now too far ahead.
	Bypasses bool
}

// PlaceForJump reads the firewall afresh, and finds the place in the address's family.
func (c *Cache) PlaceForJump(ctx context.Context, address netip.Addr) (JumpPlace, error) {
	fw, err := c.readFirewall(ctx)
	if err != nil {
		return JumpPlace{}, err
	}
	for _, t := range fw.named(filterTable, familyOf(address)) {
		if !t.aside {
			ahead := t.placeForJump()
			_, bypasses := t.bypassedDrop()
			return JumpPlace{ahead, ahead == len(t.othersInForward()), bypasses}, nil
		}
	}
	return JumpPlace{Last: true}, nil
}

func (t *table) othersInForward() []*rule {
	return slices.DeleteFunc(slices.Clone(t.chains["FORWARD"]), func(r *rule) bool { return isJump(r) || isMark(r) })
}
