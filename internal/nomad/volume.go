package nomad

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// VolumeSpec returns the HCL that registers a dynamic host volume's directory on that node.
func (c *Client) VolumeSpec(ctx context.Context, id, nodeID string) (string, error) {
	var found []api.HostVolumeStub
	var volume api.HostVolume
	_, err := c.get(ctx, "/v1/volumes", api.QueryOptions{Namespace: api.AllNamespacesNamespace, Prefix: id, Params: map[string]string{"type": "host"}}, into(&found))
	if err == nil && len(found) == 1 {
		_, err = c.get(ctx, "/v1/volume/host/"+url.PathEscape(found[0].ID), api.QueryOptions{Namespace: found[0].Namespace}, into(&volume))
	}
	if err != nil || volume.HostPath == "" {
		return "", errors.Join(fmt.Errorf("found no one host volume with the ID %q; set NOMAD_TOKEN to a token with host-volume-read", id), err)
	}
	if _, err := os.Stat(volume.HostPath); err != nil {
		return "", fmt.Errorf("the volume is not on this host: %w", err)
	}
	var spec strings.Builder
	fmt.Fprintf(&spec, "type = \"host\"\nname = %q\nnamespace = %q\nnode_id = %q\nhost_path = %q\ncapacity = \"%dB\"\n",
		volume.Name, volume.Namespace, nodeID, volume.HostPath, volume.CapacityBytes)
	if volume.NodeID == nodeID { // A volume cannot move to another node, so there it gets a new ID.
		fmt.Fprintf(&spec, "id = %q\n", volume.ID)
	}
	for _, wanted := range volume.RequestedCapabilities {
		if wanted != nil {
			fmt.Fprintf(&spec, "capability {\n  access_mode = %q\n  attachment_mode = %q\n}\n", wanted.AccessMode, wanted.AttachmentMode)
		}
	}
	return spec.String(), nil
}
