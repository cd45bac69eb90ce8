// Package enginetest is a scripted container engine, for unit tests of faults.
package enginetest

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"reaper/internal/inventory"
	"reaper/internal/runtime"
)

// Fake is an engine that gives scripted replies, each as "STATUS BODY". The last one repeats.
type Fake struct {
	Headers map[string]string
	Replies map[string][]string

	mu       sync.Mutex
	Requests []string
}

// Docker is the headers of a Docker daemon.
func Docker(version, api string) map[string]string {
	return map[string]string{"Server": "Docker/" + version + " (linux)", "Api-Version": api}
}

// Podman is the headers of a Podman service.
func Podman(version string) map[string]string {
	return map[string]string{"Libpod-Api-Version": version, "Api-Version": "1.40"}
}

var prefix = regexp.MustCompile(`^/v[0-9.]+(/libpod)?`)

func (f *Fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	for name, value := range f.Headers {
		w.Header().Set(name, value)
	}
	if strings.HasSuffix(r.URL.Path, "/_ping") {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Requests = append(f.Requests, r.Method+" "+r.URL.RequestURI())
	key := r.Method + " " + prefix.ReplaceAllString(r.URL.Path, "")
	reply := `404 {"message": "no such container"}`
	if script := f.Replies[key]; len(script) > 0 {
		reply, f.Replies[key] = script[0], script[min(1, len(script)-1):]
	}
	var status int
	_, _ = fmt.Sscan(reply, &status)
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, reply[3:])
}

// Start serves on a socket of its own until the test ends.
func (f *Fake) Start(t *testing.T) *runtime.Engine {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: f}
	go func() { _ = server.Serve(listener) }()
	engine := runtime.New(runtime.Endpoint{Engine: inventory.Docker, Address: "unix://" + path})
	t.Cleanup(func() { engine.Close(); _ = server.Close() })
	return engine
}

// Described is the reply that describes the container "c" in that state.
func Described(state string) string {
	return fmt.Sprintf(`200 {"Id": "c", "State": {"Status": %q, "ExitCode": 137}, "Config": {}, "HostConfig": {}}`, state)
}
