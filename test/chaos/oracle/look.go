package oracle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"

	"reaper/internal/testhost"
)

var errNoContainer = errors.New("no such container")

// uuid matches an allocation's ID.
var uuid = regexp.MustCompile(`[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// allocIDIn returns the allocation that a name or a rule mentions, or "".
func allocIDIn(text string) string { return uuid.FindString(text) }

// container is what an engine says of one container.
type container struct {
	id, name, state string
	pid             int
	finished        time.Time
}

// namespace is the path of a running container's network namespace, inside the host.
func (c container) namespace() string { return fmt.Sprintf("/proc/%d/ns/net", c.pid) }

func (o *Oracle) inspect(ctx context.Context, engine testhost.Engine, id string) (container, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine/containers/"+id+"/json", nil)
	if err != nil {
		return container{}, err
	}
	request.Close = true
	response, err := o.host.EngineTransport(engine).RoundTrip(request)
	if err != nil {
		return container{}, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return container{}, errNoContainer
	}
	if response.StatusCode != http.StatusOK {
		return container{}, fmt.Errorf("inspect %s on %s: %s", id, engine, response.Status)
	}
	var reply struct {
		ID, Name string
		State    struct {
			Status     string
			Pid        int
			FinishedAt time.Time
		}
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return container{
		id: reply.ID, name: strings.TrimPrefix(reply.Name, "/"),
		state: reply.State.Status, pid: reply.State.Pid, finished: reply.State.FinishedAt,
	}, err
}

// pauseNamespace finds the file of a pause container's network namespace in Docker's directory of
// containers. It is "" if the allocation has no pause container.
func pauseNamespace(containers fs.FS, allocID string) (string, error) {
	files, err := fs.Glob(containers, "*/config.v2.json")
	if err != nil {
		return "", err
	}
	for _, file := range files {
		var config struct {
			Name            string
			NetworkSettings struct{ SandboxKey string }
		}
		text, err := fs.ReadFile(containers, file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = json.Unmarshal(text, &config)
		}
		if err != nil {
			return "", err
		}
		if config.Name == "/"+testhost.PauseName(allocID) {
			return config.NetworkSettings.SandboxKey, nil
		}
	}
	return "", nil
}

// signsOfLife is what an allocation has that works.
type signsOfLife struct {
	// running is whether a task runs, in a container or as a process.
	running bool
	// wired is whether its network namespace exists, with an address besides loopback's.
	wired bool
}

func (o *Oracle) signsOfLife(ctx context.Context, allocID string) (signs signsOfLife, err error) {
	containers, err := o.host.Containers(ctx)
	if err != nil {
		return signs, err
	}
	namespace := "/run/netns/" + allocID
	for _, c := range containers {
		switch {
		case !c.Of(allocID) || c.State != "running":
		case c.Name != testhost.PauseName(allocID):
			signs.running = true
		default:
			pause, err := o.inspect(ctx, c.Engine, c.ID)
			if err != nil {
				return signs, err
			}
			namespace = pause.namespace()
		}
	}
	processes, err := o.host.Run(ctx, "sh", "-c", `grep -ls "/nomad.*/$0\." /proc/[0-9]*/cgroup || true`, allocID)
	if err != nil {
		return signs, err
	}
	signs.running = signs.running || processes != ""
	signs.wired, err = o.wired(ctx, namespace)
	return signs, err
}

// runningTasks names the allocation's tasks that have a process, whatever their driver. It asks no engine.
func (o *Oracle) runningTasks(ctx context.Context, allocID string) ([]string, error) {
	const script = `grep -lszx "NOMAD_ALLOC_ID=$0" /proc/[0-9]*/environ | xargs -r grep -hsz ^NOMAD_TASK_NAME= | tr '\0' '\n' | cut -d= -f2`
	names, err := o.host.Run(ctx, "sh", "-c", script, allocID)
	return strings.Fields(names), err
}

// wired reports whether a network namespace exists, with an interface that has an address. A set-up
// that gets no lease leaves an interface without one.
func (o *Oracle) wired(ctx context.Context, namespace string) (bool, error) {
	interfaces, err := o.host.Run(ctx, "sh", "-c", `[ ! -e "$0" ] || nsenter --net="$0" ip -4 -oneline address show dev eth0 2>/dev/null || true`, namespace)
	return interfaces != "", err
}

// splitNetwork reports whether the allocation's pause container runs with only loopback, while one
// of its tasks runs in another namespace.
func (o *Oracle) splitNetwork(ctx context.Context, allocID string) (bool, error) {
	pause, err := o.inspect(ctx, testhost.Docker, testhost.PauseName(allocID))
	if errors.Is(err, errNoContainer) {
		return false, nil
	}
	if err != nil || pause.state != "running" {
		return false, err
	}
	if wired, err := o.wired(ctx, pause.namespace()); wired || err != nil {
		return false, err
	}
	const outsiders = `for environ in $(grep -lszx "NOMAD_ALLOC_ID=$0" /proc/[0-9]*/environ | xargs -r grep -Lszx ` + BystanderMark + `); do
		readlink ${environ%/*}/ns/net
	done | grep -vxF "$(readlink "$1")" || true`
	namespaces, err := o.host.Run(ctx, "sh", "-c", outsiders, allocID, pause.namespace())
	return namespaces != "", err
}

// leases maps each reserved address to the allocation that holds it.
func (o *Oracle) leases(ctx context.Context) (map[string]string, error) {
	found, err := o.host.Shell(ctx, `grep -Hs . /run/cni/nomad/*.*.*.* /var/lib/cni/networks/nomad/*.*.*.* || true`)
	holders := map[string]string{}
	for line := range strings.Lines(found) {
		if file, text, _ := strings.Cut(line, ":"); allocIDIn(text) != "" {
			holders[path.Base(file)] = allocIDIn(text)
		}
	}
	return holders, err
}
