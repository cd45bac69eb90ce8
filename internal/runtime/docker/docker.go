// Package docker speaks the Docker Engine API, to Docker or to a Podman too old for the bindings.
// The SDK's types stay inside.
package docker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/sockets"
	"github.com/docker/go-connections/tlsconfig"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// TLS names the files for an endpoint that needs them.
type TLS struct{ CA, Cert, Key string }

// Client is a connection to one endpoint.
type Client struct {
	api       calls
	transport *http.Transport
	// Engine and Version say what answered there. Version is empty if it did not say.
	Engine  inventory.Engine
	Version string
}

// calls are the SDK's methods that reaper uses. A field that held its whole client would make the
// linker keep them all, and the daemon would be larger for it.
type calls struct {
	list    func(context.Context, container.ListOptions) ([]container.Summary, error)
	inspect func(context.Context, string) (container.InspectResponse, error)
	volumes func(context.Context, volume.ListOptions) (volume.ListResponse, error)
	usage   func(context.Context, types.DiskUsageOptions) (types.DiskUsage, error)
	unpause func(context.Context, string) error
	signal  func(context.Context, string, string) error
	stop    func(context.Context, string, container.StopOptions) error
	remove  func(context.Context, string, container.RemoveOptions) error
}

// Connect pings the endpoint and settles the API version.
func Connect(ctx context.Context, address string, files TLS) (*Client, error) {
	host, err := client.ParseHostURL(address)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 8}
	if err := sockets.ConfigureTransport(transport, host.Scheme, host.Host); err != nil {
		return nil, err
	}
	transport.Proxy = nil
	scheme := "http"
	if files != (TLS{}) {
		scheme = "https"
		transport.TLSClientConfig, err = tlsconfig.Client(tlsconfig.Options{CAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key})
		if err != nil {
			return nil, fmt.Errorf("load the TLS files: %w", err)
		}
	}
	c := &Client{transport: transport, Engine: inventory.Docker}
	sdk, err := client.NewClientWithOpts(client.WithHost(address), client.WithScheme(scheme),
		client.WithHTTPClient(&http.Client{Transport: pingReader{c}, CheckRedirect: client.CheckRedirect}))
	if err != nil {
		return nil, err
	}
	// The SDK's own negotiation hides a failed ping, and settles on a version that Docker 29 rejects.
	ping, err := sdk.Ping(ctx)
	if err == nil && ping.APIVersion == "" {
		err = errors.New("what answers there is neither Docker nor Podman")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	sdk.NegotiateAPIVersionPing(ping)
	c.api = calls{sdk.ContainerList, sdk.ContainerInspect, sdk.VolumeList, sdk.DiskUsage, sdk.ContainerUnpause, sdk.ContainerKill, sdk.ContainerStop, sdk.ContainerRemove}
	return c, nil
}

// pingReader learns from the ping's headers, which the SDK drops, what engine is answering.
type pingReader struct{ *Client }

func (p pingReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := limit.Transport{Transport: p.transport}.RoundTrip(request)
	if err != nil || !strings.HasSuffix(request.URL.Path, "/_ping") {
		return response, err
	}
	if version := response.Header.Get("Libpod-Api-Version"); version != "" {
		p.Engine, p.Version = inventory.Podman, version
	} else if server, ok := strings.CutPrefix(response.Header.Get("Server"), "Docker/"); ok {
		p.Version, _, _ = strings.Cut(server, " ")
	}
	return response, nil
}

// Close drops the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// List lists every container, running or not.
func (c *Client) List(ctx context.Context) ([]inventory.Container, error) {
	listed, err := c.api.list(ctx, container.ListOptions{All: true})
	containers := make([]inventory.Container, len(listed))
	for i, entry := range listed {
		containers[i] = inventory.Container{
			ID: entry.ID, Name: ownName(entry.Names), Image: entry.Image, State: inventory.State(entry.State),
			Created: time.Unix(entry.Created, 0).UTC(), NetworkMode: entry.HostConfig.NetworkMode,
		}
		containers[i].ReadLabels(entry.Labels)
		containers[i].ReadNamespaceModes(entry.HostConfig.NetworkMode)
		for _, m := range entry.Mounts {
			if m.Type == mount.TypeBind {
				containers[i].Binds = append(containers[i].Binds, m.Source)
			}
		}
	}
	return containers, err
}

// ownName passes over the names of the form /<other>/<alias> that legacy links add.
func ownName(names []string) string {
	for _, name := range names {
		if name = strings.TrimPrefix(name, "/"); !strings.Contains(name, "/") {
			return name
		}
	}
	return ""
}

// Inspect describes a container in full. found is false if it no longer exists.
func (c *Client) Inspect(ctx context.Context, id string) (described inventory.Container, found bool, err error) {
	details, err := c.api.inspect(ctx, id)
	if err != nil {
		return inventory.Container{}, false, unlessGone(err)
	}
	if details.ContainerJSONBase == nil || details.State == nil || details.Config == nil || details.HostConfig == nil {
		return inventory.Container{}, false, errors.New("the description is incomplete")
	}
	host := details.HostConfig
	described = inventory.Container{
		ID: details.ID, Name: strings.TrimPrefix(details.Name, "/"), Image: details.Config.Image, Inspected: true,
		State: inventory.State(details.State.Status), PID: details.State.Pid, ExitCode: details.State.ExitCode,
		NetworkMode: string(host.NetworkMode),
	}
	// A time that does not parse stays zero, which the policy takes for unknown.
	described.Created, _ = time.Parse(time.RFC3339Nano, details.Created)
	described.Started, _ = time.Parse(time.RFC3339Nano, details.State.StartedAt)
	described.Finished, _ = time.Parse(time.RFC3339Nano, details.State.FinishedAt)
	described.ReadLabels(details.Config.Labels)
	described.ReadEnv(details.Config.Env)
	described.ReadNamespaceModes(string(host.NetworkMode), string(host.IpcMode), string(host.PidMode))
	for _, m := range details.Mounts {
		described.ReadMount(string(m.Type), m.Name, m.Source)
	}
	return described, true, nil
}

// Volumes lists the volumes of the local driver. Asking for those alone spares Docker its plugins.
func (c *Client) Volumes(ctx context.Context) (volumes []inventory.Volume, err error) {
	listed, err := c.api.volumes(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("driver", "local"))})
	for _, v := range listed.Volumes {
		if v != nil {
			volumes = append(volumes, inventory.Volume{Name: v.Name, Device: v.Options["device"], Options: v.Options["o"]})
		}
	}
	return volumes, err
}

// Reclaimable adds up the images that no container uses, and the idle build cache.
func (c *Client) Reclaimable(ctx context.Context) (bytes int64, err error) {
	usage, err := c.api.usage(ctx, types.DiskUsageOptions{Types: []types.DiskUsageObject{types.ImageObject, types.BuildCacheObject}})
	for _, image := range usage.Images {
		if image != nil && image.Containers == 0 {
			bytes += image.Size - max(image.SharedSize, 0)
		}
	}
	for _, cache := range usage.BuildCache {
		if cache != nil && !cache.InUse && !cache.Shared {
			bytes += cache.Size
		}
	}
	return bytes, err
}

// Signal sends a signal to the container's first process.
func (c *Client) Signal(ctx context.Context, id, signal string) error {
	return unlessGone(c.api.signal(ctx, id, signal))
}

// Unpause lets a frozen container take signals again.
func (c *Client) Unpause(ctx context.Context, id string) error {
	return unlessGone(c.api.unpause(ctx, id))
}

// Stop sends the container's stop signal, and SIGKILL after that many seconds.
func (c *Client) Stop(ctx context.Context, id string, seconds int) error {
	return unlessGone(c.api.stop(ctx, id, container.StopOptions{Timeout: &seconds}))
}

// Remove removes a container unless it is running.
func (c *Client) Remove(ctx context.Context, id string, volumes bool) error {
	return unlessGone(c.api.remove(ctx, id, container.RemoveOptions{RemoveVolumes: volumes}))
}

// ForceRemove removes a container whatever its state.
func (c *Client) ForceRemove(ctx context.Context, id string, volumes bool) error {
	return unlessGone(c.api.remove(ctx, id, container.RemoveOptions{RemoveVolumes: volumes, Force: true}))
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
