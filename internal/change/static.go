package change

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types"

	"reaper/internal/cni"
)

// jsonObject is an object of which most members are passed on unread.
type jsonObject map[string]json.RawMessage

// withStaticAddresses returns the arguments and plugins that make the attachment again as it was,
// and touch no lease: the static plugin, with the cached addresses, takes host-local's place.
func withStaticAddresses(e cni.Entry) (cni.Entry, *libcni.NetworkConfigList, error) {
	list, err := e.Plugins()
	if err != nil {
		return e, nil, err
	}
	// An address that was asked of host-local would replace or double those given to static.
	e.CNIArgs = slices.DeleteFunc(slices.Clone(e.CNIArgs), func(arg [2]string) bool { return arg[0] == "IP" || arg[0] == "GATEWAY" })
	e.CapabilityArgs = maps.Clone(e.CapabilityArgs)
	delete(e.CapabilityArgs, "ips")
	for i, plugin := range list.Plugins {
		if plugin.Network.IPAM.Type == "host-local" {
			if list.Plugins[i], err = staticPlugin(e, plugin); err != nil {
				return e, nil, errors.New("its network configuration does not parse")
			}
		}
	}
	return e, list, nil
}

func staticPlugin(e cni.Entry, plugin *libcni.PluginConfig) (*libcni.PluginConfig, error) {
	type address struct {
		Address string `json:"address"`
		Gateway string `json:"gateway,omitempty"`
	}
	var config struct {
		IPAM struct {
			Type      string          `json:"type"`
			Addresses []address       `json:"addresses"`
			Routes    json.RawMessage `json:"routes,omitempty"`
			DNS       json.RawMessage `json:"dns,omitempty"`
		}
		Args jsonObject
	}
	if err := json.Unmarshal(plugin.Bytes, &config); err != nil {
		return nil, err
	}
	config.IPAM.Type, config.IPAM.Addresses, config.IPAM.DNS = "static", nil, e.Result.DNS
	for _, ip := range e.Result.IPs {
		config.IPAM.Addresses = append(config.IPAM.Addresses, address{ip.Address.String(), ip.Gateway})
	}

	conventions := jsonObject{}
	if text := config.Args["cni"]; len(text) > 0 && string(text) != "null" {
		if err := json.Unmarshal(text, &conventions); err != nil {
			return nil, err
		}
	}
	delete(conventions, "ips")
	// The old hardware address marks the interface as the repair's from its first moment.
	if mac := e.HardwareAddress(); mac != "" && plugin.Network.Type == "bridge" {
		conventions["mac"] = fmt.Appendf(nil, "%q", mac)
	}
	args := jsonObject{}
	maps.Copy(args, config.Args)
	var err error
	if args["cni"], err = json.Marshal(conventions); err != nil {
		return nil, err
	}
	return libcni.InjectConf(plugin, map[string]any{"ipam": config.IPAM, "args": args})
}

// replacementOf is the entry with a new namespace and result. The plugins knew the namespace as
// descriptor, which means nothing to anyone else.
func replacementOf(e cni.Entry, result types.Result, descriptor, path string) (cni.Entry, error) {
	var fields jsonObject
	if err := json.Unmarshal(e.Text, &fields); err != nil {
		return cni.Entry{}, err
	}
	text, err := json.Marshal(result)
	if err != nil {
		return cni.Entry{}, err
	}
	if fields["netns"], err = json.Marshal(path); err != nil {
		return cni.Entry{}, err
	}
	fields["result"] = bytes.ReplaceAll(text, fmt.Appendf(nil, "%q", descriptor), fields["netns"])
	if text, err = json.Marshal(fields); err != nil {
		return cni.Entry{}, err
	}
	return cni.ParseEntry(text)
}
