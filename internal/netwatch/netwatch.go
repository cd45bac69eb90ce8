// Package netwatch hears from the kernel of changes to nftables and to the host's links. The kernel
// tells nobody of changes to iptables-legacy.
package netwatch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	// still is how long nothing must change for a reload to count as over.
	still = time.Second
	// patience is the longest that a run of changes can put off its report.
	patience = 5 * time.Second
	// retry is the wait after a subscription has been refused.
	retry = time.Minute
)

// Watcher turns each run of changes into one signal.
type Watcher struct {
	changes chan struct{}

	mu sync.Mutex
	// first is when the run that is under way began, and settles when it will count as over.
	first, settles time.Time
	timer          *time.Timer
}

func newWatcher() *Watcher { return &Watcher{changes: make(chan struct{}, 1)} }

// Watch listens until the context ends. It tells refused of each subscription that fails.
func Watch(ctx context.Context, refused func(error)) *Watcher {
	w := newWatcher()
	go w.listen(ctx, unix.NETLINK_NETFILTER, 1<<(unix.NFNLGRP_NFTABLES-1), changesRules, refused)
	go w.listen(ctx, unix.NETLINK_ROUTE, unix.RTMGRP_LINK|unix.RTMGRP_IPV4_IFADDR|unix.RTMGRP_IPV6_IFADDR, changesLinks, refused)
	return w
}

// Changes signals the end of a run of changes.
func (w *Watcher) Changes() <-chan struct{} { return w.changes }

// Began is when the latest run of changes began, or zero if there has been none.
func (w *Watcher) Began() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.first
}

// Settles is when the latest run of changes ends, or ended.
func (w *Watcher) Settles() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.settles
}

// changesRules leaves out the elements of sets, which a program that bans addresses changes all day.
func changesRules(kind netlink.HeaderType) bool {
	switch kind & 0xff {
	case unix.NFT_MSG_DELTABLE, unix.NFT_MSG_NEWCHAIN, unix.NFT_MSG_DELCHAIN, unix.NFT_MSG_NEWRULE, unix.NFT_MSG_DELRULE:
		return true
	}
	return false
}

// changesLinks leaves out new addresses, which every router advertisement renews.
func changesLinks(kind netlink.HeaderType) bool { return kind != unix.RTM_NEWADDR }

func (w *Watcher) listen(ctx context.Context, family int, groups uint32, counts func(netlink.HeaderType) bool, refused func(error)) {
	for lost := false; ctx.Err() == nil; lost = true {
		conn, err := netlink.Dial(family, &netlink.Config{Groups: groups})
		if err != nil {
			refused(err)
			select {
			case <-time.After(retry):
			case <-ctx.Done():
			}
			continue
		}
		// A large reload overflows the socket, and what was missed counts as a change.
		if lost {
			w.note()
		}
		release := context.AfterFunc(ctx, func() { _ = conn.Close() })
		w.receive(conn, counts)
		release()
		_ = conn.Close()
	}
}

// receive returns at the first error.
func (w *Watcher) receive(conn *netlink.Conn, counts func(netlink.HeaderType) bool) {
	for {
		messages, err := conn.Receive()
		if err != nil {
			return
		}
		if slices.ContainsFunc(messages, func(m netlink.Message) bool { return counts(m.Header.Type) }) {
			w.note()
		}
	}
}

func (w *Watcher) note() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	if now.Before(w.settles) {
		w.timer.Stop()
	} else {
		w.first = now
	}
	wait := min(still, w.first.Add(patience).Sub(now))
	w.settles, w.timer = now.Add(wait), time.AfterFunc(wait, func() {
		select {
		case w.changes <- struct{}{}:
		default:
		}
	})
}
