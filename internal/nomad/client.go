// Package nomad asks Nomad's HTTP API. Its one write is the deletion of a service registration.
//
// It passes an absence on only when the leader vouches for it. An agent that is shutting down
// answers "200 []" and "404 alloc not found" for live allocations, and only the headers tell.
package nomad

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/limit"
)

// Timeout bounds every request but a blocking query. With no leader, Nomad fails one after 5 s.
const Timeout = 10 * time.Second

// Config says where Nomad is and how to be let in.
type Config struct {
	Address string
	Token   string
	// BasicAuth is "user:password", for a proxy in front of Nomad.
	BasicAuth string
	TLS       api.TLSConfig
}

// Client talks to one agent.
type Client struct {
	// request sends a GET. A field that held the whole api.Client would make the linker keep all its
	// methods, those that write too, and the daemon would be larger for it.
	request    func(path string, query *api.QueryOptions) (io.ReadCloser, error)
	deregister func(service, id string, options *api.WriteOptions) (*api.WriteMeta, error)
	transport  *http.Transport
	address    string
	token      string
}

// ParseAddress checks an address, as NOMAD_ADDR would give it.
func ParseAddress(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "":
	case err == nil && u.Scheme == "unix" && u.Path != "":
	default:
		return nil, errors.New("not an address; write it like http://127.0.0.1:4646")
	}
	return u, nil
}

// New makes a client. It reads the TLS files, and sends nothing.
func New(config Config) (*Client, error) {
	u, err := ParseAddress(config.Address)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		DisableCompression:  true,
		MaxIdleConnsPerHost: 8,
	}
	if u.Scheme == "https" {
		if err := api.ConfigureTLS(&http.Client{Transport: transport}, &config.TLS); err != nil {
			files := strings.Fields(strings.Join([]string{config.TLS.CACert, config.TLS.CAPath, config.TLS.ClientCert, config.TLS.ClientKey}, " "))
			return nil, fmt.Errorf("load the TLS files %s: %w; check --ca-cert, --client-cert and --client-key", strings.Join(files, ", "), err)
		}
	}
	// No region is ever sent: a wrong but federated one would give confident 404s.
	settings := &api.Config{Address: config.Address, SecretID: config.Token, HttpClient: &http.Client{
		Transport: headerTransport{limit.Transport{Transport: transport}},
		// A redirect would carry the token to wherever it points.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if u.Scheme == "unix" {
		settings.Address = "http://localhost"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", u.Path)
		}
	}
	if user, password, _ := strings.Cut(config.BasicAuth, ":"); user != "" {
		settings.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	client, err := api.NewClient(settings)
	if err != nil {
		return nil, fmt.Errorf("make a client for %s: %w", u.Redacted(), err)
	}
	return &Client{request: client.Raw().Response, deregister: client.Services().Delete, transport: transport, address: u.Redacted(), token: config.Token}, nil
}

// Address is the agent's address, without any password.
func (c *Client) Address() string { return c.address }

// Close drops the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// reply is how a request was answered.
type reply struct {
	status int
	// refusal is the body of an answer other than 200.
	refusal string
	leader  bool
	index   uint64
}

type replyKey struct{}

// headerTransport hands the headers to get, because the api package drops those of a 404.
type headerTransport struct{ next http.RoundTripper }

func (t headerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// Uncompressed, a reply's size on the wire is its size in memory, and the limit holds.
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding")
	response, err := t.next.RoundTrip(request)
	if r, ok := request.Context().Value(replyKey{}).(*reply); ok && err == nil {
		response.Header.Del("Content-Encoding")
		r.status = response.StatusCode
		r.leader = response.Header.Get("X-Nomad-KnownLeader") == "true"
		r.index, _ = strconv.ParseUint(response.Header.Get("X-Nomad-Index"), 10, 64)
	}
	return response, err
}

// blocking makes a query that waits for the index to be passed. With index 0 it is answered at once.
func blocking(index uint64, wait time.Duration) api.QueryOptions {
	if index == 0 {
		return api.QueryOptions{}
	}
	return api.QueryOptions{WaitIndex: index, WaitTime: wait}
}

// get sends one request and gives a 200's body to decode. The reply is filled in even on error.
func (c *Client) get(ctx context.Context, path string, query api.QueryOptions, decode func(io.Reader) error) (reply, error) {
	// Nomad adds up to a sixteenth to the wait of a blocking query.
	timeout := Timeout + query.WaitTime + query.WaitTime/16
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var r reply
	body, err := c.request(path, query.WithContext(context.WithValue(ctx, replyKey{}, &r)))
	if refused, ok := errors.AsType[api.UnexpectedResponseError](err); ok {
		r.refusal = strings.TrimSpace(refused.Body())
		return r, c.refusal(r)
	}
	if err != nil {
		return r, unreachable(err)
	}
	defer func() { _ = body.Close() }()
	if err := decode(body); err != nil {
		return r, fmt.Errorf("read the reply: %w; check that Nomad is what listens there", err)
	}
	_, _ = io.Copy(io.Discard, body) // Lets the connection serve the next request.
	return r, nil
}

func (c *Client) refusal(r reply) error {
	said := r.refusal
	if c.token != "" {
		said = strings.ReplaceAll(said, c.token, "[token]")
	}
	said, _, _ = strings.Cut(said, "\n")
	switch {
	case r.status == http.StatusForbidden && c.token == "":
		return fmt.Errorf("403 %.120s: ACLs are on and there is no token; set NOMAD_TOKEN or --token-file", said)
	case r.status == http.StatusForbidden || strings.Contains(said, "ACL token"):
		return fmt.Errorf("%d %.120s: the token must be valid, and may need node read, and read-job in every namespace", r.status, said)
	}
	return fmt.Errorf("%d %.120s", r.status, said)
}

func unreachable(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no answer in time; check the agent and its link to the servers")
	case strings.Contains(err.Error(), "tls:"):
		return fmt.Errorf("%w; check the certificates and --tls-server-name", err)
	}
	return fmt.Errorf("%w; check that the agent is running, or set --nomad-addr", err)
}
