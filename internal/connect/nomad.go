package connect

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/config"
	"reaper/internal/inventory"
	"reaper/internal/nomad"
	"reaper/internal/nomad/agentconfig"
	"reaper/internal/observe"
)

func (h *Host) openNomad() {
	h.Nomad, h.NomadErr = nomadConfig(h.Settings, h.Agent.Config)
	if h.NomadErr == nil {
		h.API, h.NomadErr = nomad.New(h.Nomad)
	}
	h.Sources.Servers, h.Agent.API = h.API, h.API
	if h.NomadErr != nil {
		failing := unusable{address: h.Nomad.Address, err: h.NomadErr}
		h.Sources.Servers, h.Agent.API = failing, failing
	}
	h.Sources.Stamp = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, h.Nomad, h.NomadErr)))
}

// nomadConfig works out how to reach the API. The address is filled in even with an error.
func nomadConfig(settings *config.Settings, agent agentconfig.Config) (nomad.Config, error) {
	own, err := agent.Address()
	c := nomad.Config{Address: cmp.Or(settings.NomadAddr, own), BasicAuth: settings.BasicAuth, TLS: api.TLSConfig{
		CACert: settings.CACert, CAPath: settings.CAPath, ClientCert: settings.ClientCert, ClientKey: settings.ClientKey,
		TLSServerName: settings.TLSServerName, Insecure: settings.TLSSkipVerify,
	}}
	if c.Address == "" {
		return c, err
	}
	if agent.TLS.HTTP {
		if c.TLS.CACert+c.TLS.CAPath == "" {
			c.TLS.CACert = agent.TLS.CAFile
		}
		if c.TLS.ClientCert+c.TLS.ClientKey == "" {
			c.TLS.ClientCert, c.TLS.ClientKey = agent.TLS.CertFile, agent.TLS.KeyFile
		}
		if c.TLS.TLSServerName == "" && isOwnAddress(c.Address, own) {
			c.TLS.TLSServerName = certifiedName(agent.TLS)
		}
	}
	c.Token, err = settings.ReadToken()
	return c, err
}

// certifiedName is a name from the agent's own certificate, which seldom lists the address that
// the agent listens on.
func certifiedName(files agentconfig.TLS) string {
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	if err != nil || len(pair.Leaf.DNSNames) == 0 {
		return ""
	}
	return pair.Leaf.DNSNames[0]
}

// isOwnAddress reports whether address leads to the agent that listens at own.
func isOwnAddress(address, own string) bool {
	given, err := url.Parse(address)
	agent, ownErr := url.Parse(own)
	return err == nil && ownErr == nil && given.Port() == agent.Port() &&
		(given.Hostname() == agent.Hostname() || given.Hostname() == "localhost" || given.Hostname() == "127.0.0.1")
}

// BeforeAgent readies the sources for prestart, when the agent's own API is down: Nomad is asked
// only if the operator has given some other address.
func (h *Host) BeforeAgent() {
	if own, _ := h.Agent.Config.Address(); h.Settings.NomadAddr == "" || isOwnAddress(h.Settings.NomadAddr, own) {
		h.Sources.Servers = nil
	}
}

// unusable is the API when its token or certificates cannot be read. The pass goes on without it.
type unusable struct {
	// Catalogue is nil: it is asked only once the node's list has been read.
	observe.Catalogue
	address string
	err     error
}

func (u unusable) Address() string { return u.address }

func (u unusable) NodeAllocations(context.Context, string) (map[inventory.AllocID]inventory.Allocation, error) {
	return nil, u.err
}

func (u unusable) NodeID(context.Context) (string, error)                   { return "", u.err }
func (u unusable) ConfirmNode(context.Context, string) (string, error)      { return "", u.err }
func (u unusable) NodeReady(context.Context, string) (bool, error)          { return false, u.err }
func (u unusable) NodeMeta(context.Context, string, string) (string, error) { return "", u.err }

func (u unusable) Lookup(context.Context, inventory.AllocID) (inventory.Answer, inventory.Allocation, error) {
	return inventory.NoAnswer, inventory.Allocation{}, u.err
}

func (u unusable) PauseVariable(context.Context) (inventory.Fact, error) {
	return inventory.Unknown, u.err
}
