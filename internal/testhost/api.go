package testhost

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/hashicorp/nomad/api"
)

const (
	agentHTTP  = "127.0.0.1:4646"
	serverHTTP = "127.0.0.1:5646"
	serverRPC  = "127.0.0.1:5647"
)

// Server returns a management client of the server, which works whatever the host's state.
func (h *Host) Server() *api.Client { return h.serverAPI }

// Agent returns a management client of the host's agent.
func (h *Host) Agent() *api.Client { return h.agentAPI }

// ServerURL is the server's address as seen from inside the host.
func (h *Host) ServerURL() string {
	if h.opts.Dev {
		return h.AgentURL()
	}
	return h.url(serverHTTP)
}

// AgentURL is the agent's address as seen from inside the host.
func (h *Host) AgentURL() string { return h.url(agentHTTP) }

// Token is the management token, or empty without ACLs.
func (h *Host) Token() string { return h.token }

// NewToken stores an ACL policy, and returns the secret of a token that has only that policy.
func (h *Host) NewToken(ctx context.Context, name, rules string) (string, error) {
	if _, err := h.Server().ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: rules}, write(ctx)); err != nil {
		return "", fmt.Errorf("store policy %s: %w", name, err)
	}
	token, _, err := h.Server().ACLTokens().Create(&api.ACLToken{Name: name, Type: "client", Policies: []string{name}}, write(ctx))
	if err != nil {
		return "", fmt.Errorf("create token %s: %w", name, err)
	}
	return token.SecretID, nil
}

func (h *Host) url(address string) string {
	if h.opts.TLS {
		return "https://" + address
	}
	return "http://" + address
}

func (h *Host) connectAPI() (err error) {
	h.transport = &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		if address == serverHTTP {
			return h.serverNet.Dial(ctx, address)
		}
		return h.Dial(ctx, address)
	}}
	h.onClose(func() error { h.transport.CloseIdleConnections(); return nil })
	if h.opts.TLS {
		if h.transport.TLSClientConfig, err = clientTLS(h.DiskPath(TLSDir)); err != nil {
			return err
		}
	}
	client := &http.Client{Transport: h.transport, Timeout: Patience}
	if h.serverAPI, err = api.NewClient(&api.Config{Address: h.ServerURL(), HttpClient: client}); err != nil {
		return err
	}
	h.agentAPI, err = api.NewClient(&api.Config{Address: h.AgentURL(), HttpClient: client})
	return err
}

func query(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

func write(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }
