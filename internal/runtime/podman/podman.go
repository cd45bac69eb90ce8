// Package podman speaks the libpod API of Podman 4 and later.
//
// It uses only the root of the bindings, since the packages below it need cgo. It decodes into
// structs of its own, which leave out the fields whose types changed in Podman 5.
package podman

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/containers/podman/v4/pkg/bindings"

	"reaper/internal/inventory"
	"reaper/internal/limit"
)

// Client is a connection to one socket.
type Client struct {
	connection *bindings.Connection
	// major is the first number of Podman's version.
	major uint64
}

// Connect opens the socket.
func Connect(ctx context.Context, address string) (*Client, error) {
	connected, err := bindings.NewConnection(ctx, address)
	if err != nil {
		return nil, err
	}
	connection, err := bindings.GetClient(connected)
	if err != nil {
		return nil, err
	}
	if transport, ok := connection.Client.Transport.(*http.Transport); ok {
		// The ping's connection may still be busy, and would outlive Close without a timeout.
		transport.CloseIdleConnections()
		pooled := transport.Clone()
		pooled.MaxIdleConnsPerHost = 8
		connection.Client.Transport = limit.Transport{Transport: pooled}
	}
	return &Client{connection, bindings.ServiceVersion(connected).Major}, nil
}

// Close drops the client's connections.
func (c *Client) Close() { c.connection.Client.CloseIdleConnections() }

// List lists every container, running or not.
func (c *Client) List(ctx context.Context) ([]inventory.Container, error) {
	return c.list(ctx, url.Values{"all": {"true"}})
}

// StorageRecords lists the containers that are in Podman's storage but not in its database.
func (c *Client) StorageRecords(ctx context.Context) ([]inventory.Container, error) {
	query := url.Values{"all": {"true"}, "external": {"true"}}
	// Podman 4 filters only the containers of its database, so a filter that matches next to none
	// spares it describing them. Later versions apply filters to the records too.
	if c.major == 4 {
		query.Set("filters", `{"status": ["unknown"]}`)
	}
	listed, err := c.list(ctx, query)
	return slices.DeleteFunc(listed, func(c inventory.Container) bool { return c.State != inventory.StateStorage }), err
}

func (c *Client) list(ctx context.Context, query url.Values) ([]inventory.Container, error) {
	var listed []struct {
		ID, Image string
		Names     []string
		State     inventory.State
		Created   time.Time
		Labels    map[string]string
		Pid       int
	}
	found, err := c.call(ctx, http.MethodGet, "/containers/json", query,
		func(body *json.Decoder) error { return body.Decode(&listed) })
	if err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("the container list gave %d", http.StatusNotFound)
	}
	containers := make([]inventory.Container, len(listed))
	for i, entry := range listed {
		containers[i] = inventory.Container{ID: entry.ID, Image: entry.Image, State: entry.State, Created: entry.Created, PID: entry.Pid}
		if len(entry.Names) > 0 {
			containers[i].Name = entry.Names[0]
		}
		containers[i].ReadLabels(entry.Labels)
	}
	return containers, nil
}

// Inspect describes a container in full. found is false if it no longer exists.
func (c *Client) Inspect(ctx context.Context, id string) (described inventory.Container, found bool, err error) {
	var details struct {
		ID, Name, ImageName, Rootfs string
		Created                     time.Time
		Dependencies                []string
		State                       struct {
			Status                inventory.State
			Pid, ExitCode         int
			StartedAt, FinishedAt time.Time
		}
		Config struct {
			Env    []string
			Labels map[string]string
		}
		HostConfig struct{ NetworkMode string }
		Mounts     []struct{ Type, Name, Source string }
	}
	found, err = c.call(ctx, http.MethodGet, "/containers/"+id+"/json", nil,
		func(body *json.Decoder) error { return body.Decode(&details) })
	if !found || err != nil {
		return inventory.Container{}, false, err
	}
	described = inventory.Container{
		ID: details.ID, Name: details.Name, Image: details.ImageName, Created: details.Created, Inspected: true,
		State: details.State.Status, PID: details.State.Pid, ExitCode: details.State.ExitCode,
		Started: details.State.StartedAt, Finished: details.State.FinishedAt,
		NetworkMode: details.HostConfig.NetworkMode, DependsOn: details.Dependencies,
	}
	described.ReadLabels(details.Config.Labels)
	described.ReadEnv(details.Config.Env)
	described.ReadNamespaceModes(details.HostConfig.NetworkMode)
	for _, mount := range details.Mounts {
		described.ReadMount(mount.Type, mount.Name, mount.Source)
	}
	if details.Rootfs != "" { // A directory of the host's, in place of an image.
		described.Binds = append(described.Binds, details.Rootfs)
	}
	return described, true, nil
}

// Volumes lists the volumes of the local driver.
func (c *Client) Volumes(ctx context.Context) (volumes []inventory.Volume, err error) {
	var listed []struct {
		Name    string
		Options struct{ Device, O string }
	}
	found, err := c.call(ctx, http.MethodGet, "/volumes/json", url.Values{"filters": {`{"driver": ["local"]}`}},
		func(body *json.Decoder) error { return body.Decode(&listed) })
	if err == nil && !found {
		err = fmt.Errorf("the volume list gave %d", http.StatusNotFound)
	}
	for _, v := range listed {
		volumes = append(volumes, inventory.Volume{Name: v.Name, Device: v.Options.Device, Options: v.Options.O})
	}
	return volumes, err
}

// Reclaimable adds up the images that no container uses.
func (c *Client) Reclaimable(ctx context.Context) (bytes int64, err error) {
	var usage struct {
		Images []struct{ UniqueSize, Containers int64 }
	}
	_, err = c.call(ctx, http.MethodGet, "/system/df", nil, func(body *json.Decoder) error { return body.Decode(&usage) })
	for _, image := range usage.Images {
		if image.Containers == 0 {
			bytes += image.UniqueSize
		}
	}
	return bytes, err
}

// Signal sends a signal to the container's first process.
func (c *Client) Signal(ctx context.Context, id, signal string) error {
	_, err := c.call(ctx, http.MethodPost, "/containers/"+id+"/kill", url.Values{"signal": {signal}}, nil)
	return err
}

// Unpause lets a frozen container take signals again.
func (c *Client) Unpause(ctx context.Context, id string) error {
	_, err := c.call(ctx, http.MethodPost, "/containers/"+id+"/unpause", nil, nil)
	return err
}

// Stop sends the container's stop signal, and SIGKILL after that many seconds.
func (c *Client) Stop(ctx context.Context, id string, seconds int) error {
	_, err := c.call(ctx, http.MethodPost, "/containers/"+id+"/stop", url.Values{"timeout": {strconv.Itoa(seconds)}}, nil)
	return err
}

// Remove removes a container unless it is running. It never sends depend=true, which would take
// along containers that were not judged.
func (c *Client) Remove(ctx context.Context, id string, volumes bool) error {
	return c.remove(ctx, id, volumes, url.Values{})
}

// ForceRemove removes a container whatever its state, and gives it no time to stop.
func (c *Client) ForceRemove(ctx context.Context, id string, volumes bool) error {
	return c.remove(ctx, id, volumes, url.Values{"force": {"true"}, "timeout": {"0"}})
}

func (c *Client) remove(ctx context.Context, id string, volumes bool, query url.Values) error {
	query.Set("v", strconv.FormatBool(volumes))
	query.Set("volumes", strconv.FormatBool(volumes))
	_, err := c.call(ctx, http.MethodDelete, "/containers/"+id, query, nil)
	return err
}

// call sends one request. A 404 is no error: the bindings retry, so even a DELETE may arrive twice.
func (c *Client) call(ctx context.Context, method, path string, query url.Values, decode func(*json.Decoder) error) (found bool, err error) {
	response, err := c.connection.DoRequest(ctx, nil, method, path, query, nil)
	if err != nil {
		return false, err
	}
	defer func() {
		_, _ = io.Copy(io.Discard, response.Body) // Lets the connection serve the next request.
		_ = response.Body.Close()
	}()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return false, nil
	case !response.IsSuccess() && response.StatusCode != http.StatusNotModified:
		var failure struct{ Message, Cause string }
		_ = json.NewDecoder(response.Body).Decode(&failure)
		// These are the storage library's words. Podman removes the files first, and its own record last.
		if failure.Cause == "container not known" || failure.Cause == "layer not known" {
			return true, fmt.Errorf("%d %.300s: %w", response.StatusCode, failure.Message, inventory.ErrNoStorage)
		}
		return true, fmt.Errorf("%d %.300s", response.StatusCode, failure.Message)
	case decode != nil:
		return true, decode(json.NewDecoder(response.Body))
	}
	return true, nil
}
