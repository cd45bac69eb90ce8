package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"
	"github.com/containernetworking/cni/pkg/types"

	"reaper/internal/cni"
)

// scratchCache begins the name of each cache in ScratchDir.
const scratchCache = "cache"

// hostPlugins runs plugins in the host's mount namespace, as Nomad does. A sandbox's read-only
// mounts would keep them from their leases and from /proc/sys, and host-local would not say so.
type hostPlugins struct {
	invoke.DefaultExec
	// afterEach, if set, runs after every plugin, and ends the chain with an error.
	afterEach func() error
}

func (p *hostPlugins) ExecPlugin(ctx context.Context, path string, stdin []byte, environ []string) ([]byte, error) {
	var output []byte
	done := make(chan error, 1)
	go func() {
		done <- inHostMounts(func() (err error) {
			output, err = p.DefaultExec.ExecPlugin(ctx, path, stdin, environ)
			return err
		})
	}()
	// A killed plugin's child may keep its output open, and libcni would wait for that for ever.
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		return nil, fmt.Errorf("it did not finish: %w", ctx.Err())
	}
	if p.afterEach != nil {
		if stop := p.afterEach(); err == nil {
			err = stop
		}
	}
	return output, err
}

// runPlugins hands run a libcni whose cache is in ScratchDir, with a copy of the entry. libcni
// takes the plugins' earlier result from its cache, and then deletes or overwrites the entry,
// whereas the real one must stay until all the work is done.
func (w *Networks) runPlugins(e cni.Entry, namespace string, afterEach func() error, run func(*libcni.CNIConfig, *libcni.RuntimeConf) error) error {
	// Two sets of rules may be released under one name at once, so each run has its own cache.
	if err := os.MkdirAll(w.ScratchDir, 0o700); err != nil {
		return err
	}
	cache, err := os.MkdirTemp(w.ScratchDir, scratchCache)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(cache) }()
	if len(e.Text) > 0 {
		results := filepath.Join(cache, "results")
		if err := os.Mkdir(results, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(results, e.NetworkName+"-"+e.ContainerID+"-"+e.IfName), e.Text, 0o600); err != nil {
			return err
		}
	}

	conf := &libcni.RuntimeConf{ContainerID: e.ContainerID, NetNS: namespace, IfName: e.IfName, Args: e.CNIArgs, CapabilityArgs: map[string]any{}}
	for name, value := range e.CapabilityArgs {
		conf.CapabilityArgs[name] = value
	}
	plugins := &hostPlugins{invoke.DefaultExec{RawExec: &invoke.RawExec{Stderr: io.Discard}}, afterEach}
	return run(libcni.NewCNIConfigWithCacheDir(w.Cache.PluginDirs, cache, plugins), conf)
}

// del runs a CNI DEL. The namespace may be empty.
func (w *Networks) del(ctx context.Context, e cni.Entry, list *libcni.NetworkConfigList, namespace string) error {
	return w.runPlugins(e, namespace, nil, func(plugins *libcni.CNIConfig, conf *libcni.RuntimeConf) error {
		return plugins.DelNetworkList(ctx, list, conf)
	})
}

// add runs a CNI ADD.
func (w *Networks) add(ctx context.Context, e cni.Entry, list *libcni.NetworkConfigList, namespace string, afterEach func() error) (result types.Result, err error) {
	err = w.runPlugins(e, namespace, afterEach, func(plugins *libcni.CNIConfig, conf *libcni.RuntimeConf) error {
		result, err = plugins.AddNetworkList(ctx, list, conf)
		return err
	})
	return result, err
}

// addAlone runs the ADD of one chained plugin, with the entry's result for that of the plugins before it.
func (r *repair) addAlone(ctx context.Context, plugin *libcni.PluginConfig) error {
	e := r.entry
	list, err := e.Plugins()
	if err != nil {
		return err
	}
	var cached struct{ Result json.RawMessage }
	if err := json.Unmarshal(e.Text, &cached); err != nil {
		return err
	}
	if plugin, err = libcni.InjectConf(plugin, map[string]any{"prevResult": cached.Result}); err != nil {
		return errors.New("its network configuration does not parse")
	}
	run := func() error {
		_, err := r.add(ctx, e, withPlugins(list, plugin), e.NamespacePath(), nil)
		return err
	}
	if r.Path.SharedRulesGone {
		return r.firstByItself(plugin.Network.Type+string(e.Config), run)
	}
	return run()
}

// firstByItself lets no two runs overlap until one with that key has succeeded. Until then each
// would add the rules that all attachments share.
func (w *Networks) firstByItself(key string, run func() error) error {
	w.firstRuns.Lock()
	if w.hasRun[key] {
		w.firstRuns.Unlock()
		return run()
	}
	defer w.firstRuns.Unlock()
	err := run()
	if w.hasRun == nil {
		w.hasRun = map[string]bool{}
	}
	w.hasRun[key] = err == nil
	return err
}

// withPlugins is the same network with other plugins.
func withPlugins(list *libcni.NetworkConfigList, plugins ...*libcni.PluginConfig) *libcni.NetworkConfigList {
	changed := *list
	changed.Plugins = plugins
	return &changed
}
