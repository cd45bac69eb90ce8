package podman

import (
	"context"
	"encoding/json"
	"net/http"
)

// defaultLocks is num_locks where containers.conf does not set it.
const defaultLocks = 2048

// Locks is the state of Podman's fixed stock of locks. Each container, pod and volume takes one,
// and with none free Podman can make no container.
type Locks struct {
	Free, Volumes int
	// Estimated reports that this Podman does not tell how many are free, so that Free is counted
	// down from the default number.
	Estimated bool
}

// Locks counts the free locks. It is slow, since Podman inspects the whole host to answer.
func (c *Client) Locks(ctx context.Context) (Locks, error) {
	var info struct {
		Host  struct{ FreeLocks *int }
		Store struct{ ContainerStore struct{ Number int } }
	}
	if _, err := c.call(ctx, http.MethodGet, "/info", nil, func(body *json.Decoder) error { return body.Decode(&info) }); err != nil {
		return Locks{}, err
	}
	volumes, err := c.count(ctx, "/volumes/json")
	if err != nil {
		return Locks{}, err
	}
	if free := info.Host.FreeLocks; free != nil {
		return Locks{Free: *free, Volumes: volumes}, nil
	}
	pods, err := c.count(ctx, "/pods/json")
	taken := info.Store.ContainerStore.Number + pods + volumes
	return Locks{Free: max(defaultLocks-taken, 0), Volumes: volumes, Estimated: true}, err
}

func (c *Client) count(ctx context.Context, path string) (int, error) {
	var listed []struct{}
	_, err := c.call(ctx, http.MethodGet, path, nil, func(body *json.Decoder) error { return body.Decode(&listed) })
	return len(listed), err
}
