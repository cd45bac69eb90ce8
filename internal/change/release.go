package change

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

	"reaper/internal/cni"
	"reaper/internal/inventory"
)

const releaseTimeout = 20 * time.Second

// Networks changes allocations' networks, through libcni and the agent's own plugins. It holds no
// firewall code.
type Networks struct {
	Cache *cni.Cache
	// ScratchDir is a private directory for the time of a release.
	ScratchDir string

	mu        sync.Mutex
	addresses map[string]*sync.Mutex
}

// Release undoes an attachment with a CNI DEL, runs afterwards, and only then deletes the cache
// entry: until the very end, a pass that is killed leaves the next one its record of the work.
// An entry that is already gone is success.
func (w *Networks) Release(ctx context.Context, n inventory.Network, afterwards func() error) error {
	// Of two dead attachments with one address, the second must see that the first is gone.
	defer w.lockAddresses(n.Addresses)()
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()

	e, err := cni.Reread(n)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if e.NamespacePath() != n.NamespacePath || !slices.Equal(e.Addresses(), n.Addresses) {
		return errors.New("the allocation has been attached afresh since it was judged")
	}
	if err := w.detach(ctx, e, n); err != nil {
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

func (w *Networks) lockAddresses(addresses []string) (unlock func()) {
	key := strings.Join(addresses, " ")
	w.mu.Lock()
	if w.addresses == nil {
		w.addresses = map[string]*sync.Mutex{}
	}
	if w.addresses[key] == nil {
		w.addresses[key] = new(sync.Mutex)
	}
	lock := w.addresses[key]
	w.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

// detach picks the namespace for the DEL: the real one while it exists, else none.
func (w *Networks) detach(ctx context.Context, e cni.Entry, n inventory.Network) error {
	list, err := libcni.NetworkConfFromBytes(e.Config)
	if err != nil {
		return errors.New("its network configuration does not parse")
	}
	// A stand-in is only an improvement: the plugin fails with one if the rules have gone
	// meanwhile, and what a plain DEL leaves is reported as a finding.
	if n.HasRules && n.Namespace.Wired != inventory.Yes && cni.Masquerades(list) {
		if path, discard, err := standIn(e); err == nil {
			defer discard()
			if w.del(ctx, e, *list, n.File, path) == nil {
				return nil
			}
		}
	}
	if n.Namespace.Exists == inventory.Yes {
		return w.del(ctx, e, *list, n.File, n.NamespacePath)
	}
	return w.del(ctx, e, *list, n.File, "")
}

func (w *Networks) del(ctx context.Context, e cni.Entry, list libcni.NetworkConfigList, file, namespace string) error {
	// The firewall plugin deletes by address alone, and would cut the address's new holder off
	// from every other machine.
	if !w.Cache.OwnsAddresses(e, file, &list) {
		list.Plugins = slices.DeleteFunc(slices.Clone(list.Plugins), func(p *libcni.PluginConfig) bool { return p.Network.Type == "firewall" })
	}

	run := &libcni.RuntimeConf{ContainerID: e.ContainerID, NetNS: namespace, IfName: e.IfName, Args: e.CNIArgs, CapabilityArgs: map[string]any{}}
	for name, value := range e.CapabilityArgs {
		run.CapabilityArgs[name] = value
	}

	// libcni takes the plugins' earlier result from its cache, and then deletes the entry. It
	// gets a copy, so that the real one stays until the work is done.
	scratch := filepath.Join(w.ScratchDir, "results", e.NetworkName+"-"+e.ContainerID+"-"+e.IfName)
	if err := os.MkdirAll(filepath.Dir(scratch), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(scratch, e.Text, 0o600); err != nil {
		return err
	}
	defer func() { _ = os.Remove(scratch) }()

	plugins := &invoke.DefaultExec{RawExec: &invoke.RawExec{Stderr: io.Discard}, PluginDecoder: version.PluginDecoder{}}
	done := make(chan error, 1)
	go func() {
		done <- libcni.NewCNIConfigWithCacheDir(w.Cache.PluginDirs, w.ScratchDir, plugins).DelNetworkList(ctx, &list, run)
	}()
	// A killed plugin's child may keep its output open, and libcni would wait for that for ever.
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the CNI plugins did not finish: %w", ctx.Err())
	}
}
