package cni

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/version"

	"reaper/internal/inventory"
)

const releaseTimeout = 20 * time.Second

// Release undoes an attachment with a CNI DEL, runs afterwards, and only then deletes the cache
// entry: until the very end, a pass that is killed leaves the next one its record of the work.
// An entry that is already gone is success.
func (c *Cache) Release(ctx context.Context, n inventory.Network, afterwards func() error) error {
	// Of two dead attachments with one address, the second must see that the first is gone.
	defer c.lockAddresses(n.Addresses)()
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()

	e, err := reread(n)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if e.namespacePath() != n.NamespacePath || !slices.Equal(e.addresses(), n.Addresses) {
		return errors.New("the allocation has been attached afresh since it was judged")
	}
	if err := c.detach(ctx, e, n); err != nil {
		return err
	}
	// A lease is gone by now, and its file may already be another allocation's.
	if err := afterwards(); err != nil || n.HalfMade {
		return err
	}
	if err := os.Remove(n.File); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// reread returns the network's entry as it is now, or fs.ErrNotExist.
func reread(n inventory.Network) (entry, error) {
	if !n.HalfMade {
		return readEntry(n.File)
	}
	switch holder, _, err := readLease(n.File); {
	case err != nil:
		return entry{}, err
	case holder != string(n.Alloc):
		return entry{}, fs.ErrNotExist
	}
	return entryFor(n)
}

func (c *Cache) lockAddresses(addresses []string) (unlock func()) {
	key := strings.Join(addresses, " ")
	c.mu.Lock()
	if c.addresses == nil {
		c.addresses = map[string]*sync.Mutex{}
	}
	if c.addresses[key] == nil {
		c.addresses[key] = new(sync.Mutex)
	}
	lock := c.addresses[key]
	c.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

// detach picks the namespace for the DEL: the real one while it exists, else none.
func (c *Cache) detach(ctx context.Context, e entry, n inventory.Network) error {
	list, err := libcni.NetworkConfFromBytes(e.Config)
	if err != nil {
		return errors.New("its network configuration does not parse")
	}
	// A stand-in is only an improvement: the plugin fails with one if the rules have gone
	// meanwhile, and what a plain DEL leaves is reported as a finding.
	if n.HasRules && n.Namespace.Wired != inventory.Yes && masquerades(list) {
		if path, discard, err := standIn(e); err == nil {
			defer discard()
			if c.del(ctx, e, *list, n.File, path) == nil {
				return nil
			}
		}
	}
	if n.Namespace.Exists == inventory.Yes {
		return c.del(ctx, e, *list, n.File, n.NamespacePath)
	}
	return c.del(ctx, e, *list, n.File, "")
}

func (c *Cache) del(ctx context.Context, e entry, list libcni.NetworkConfigList, file, namespace string) error {
	// The firewall plugin deletes by address alone, and would cut the address's new holder off
	// from every other machine.
	if !c.ownsAddresses(e, file, &list) {
		list.Plugins = slices.DeleteFunc(slices.Clone(list.Plugins), func(p *libcni.PluginConfig) bool { return p.Network.Type == "firewall" })
	}

	run := &libcni.RuntimeConf{ContainerID: e.ContainerID, NetNS: namespace, IfName: e.IfName, Args: e.CNIArgs, CapabilityArgs: map[string]any{}}
	for name, value := range e.CapabilityArgs {
		run.CapabilityArgs[name] = value
	}

	// libcni takes the plugins' earlier result from its cache, and then deletes the entry. It
	// gets a copy, so that the real one stays until the work is done.
	scratch := filepath.Join(c.ScratchDir, "results", e.NetworkName+"-"+e.ContainerID+"-"+e.IfName)
	if err := os.MkdirAll(filepath.Dir(scratch), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(scratch, e.text, 0o600); err != nil {
		return err
	}
	defer func() { _ = os.Remove(scratch) }()

	plugins := &invoke.DefaultExec{RawExec: &invoke.RawExec{Stderr: io.Discard}, PluginDecoder: version.PluginDecoder{}}
	done := make(chan error, 1)
	go func() {
		done <- libcni.NewCNIConfigWithCacheDir(c.PluginDirs, c.ScratchDir, plugins).DelNetworkList(ctx, &list, run)
	}()
	// A killed plugin's child may keep its output open, and libcni would wait for that for ever.
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the CNI plugins did not finish: %w", ctx.Err())
	}
}
