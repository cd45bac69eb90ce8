package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"reaper/internal/inventory"
)

// PausePath is the Nomad variable, in the default namespace, that pauses reaper on every host.
const PausePath = "reaper/paused"

// Pause is the state of the pause variable.
type Pause struct {
	// Paused is unknown if the token may not read the variable.
	Paused inventory.Fact
	// Index is what a blocking query waits to see passed.
	Index uint64
}

// PauseVariable reports whether the variable pauses reaper. It returns Unknown and no error if the
// token may not read it, which is neither a pause nor a fault.
func (c *Client) PauseVariable(ctx context.Context) (inventory.Fact, error) {
	pause, err := c.AwaitPause(ctx, 0, 0)
	return pause.Paused, err
}

// AwaitPause reads the variable once its index passes the given one, or the wait is over. With
// index 0 it answers at once.
func (c *Client) AwaitPause(ctx context.Context, index uint64, wait time.Duration) (Pause, error) {
	query := blocking(index, wait)
	query.Namespace = api.DefaultNamespace
	var paused bool
	r, err := c.get(ctx, "/v1/var/"+PausePath, query, func(body io.Reader) (err error) {
		paused, err = decodePause(body)
		return err
	})
	// The exact body rules out a proxy's 404.
	notFound := r.status == http.StatusNotFound && r.refusal == "variable not found"
	switch {
	case r.status == http.StatusForbidden:
		return Pause{}, nil
	case err != nil && !notFound:
		return Pause{}, fmt.Errorf("read the variable %s: %w", PausePath, err)
	case !r.leader:
		return Pause{}, fmt.Errorf("read the variable %s: %w", PausePath, errNoLeader)
	}
	// A cluster that has never had a variable may give index 0, on which no query would wait.
	return Pause{Paused: inventory.FactOf(paused), Index: max(r.index, 1)}, nil
}

// decodePause is true unless every item of the variable is a plain "no".
func decodePause(body io.Reader) (bool, error) {
	var variable struct {
		Path  string
		Items map[string]string
	}
	// The decoder's error is left out: it may quote an item.
	if json.NewDecoder(body).Decode(&variable) != nil || variable.Path != PausePath {
		return false, errors.New("it is not that variable")
	}
	values := slices.Collect(maps.Values(variable.Items))
	return len(values) == 0 || slices.ContainsFunc(values, inventory.Switched), nil
}
