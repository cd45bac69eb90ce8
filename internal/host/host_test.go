package host_test

import (
	"os"
	"path/filepath"
	"testing"

	"reaper/internal/host"
	"reaper/internal/inventory"
)

func TestOnlyANamespaceIsANamespace(t *testing.T) {
	plain := filepath.Join(t.TempDir(), "left-by-docker")
	if err := os.WriteFile(plain, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]inventory.Fact{
		"/proc/self/ns/net": inventory.Yes, plain: inventory.No, plain + "-gone": inventory.No, "": inventory.Unknown, plain + "/below": inventory.Unknown,
	} {
		if got := (host.Host{}).Namespace(path); got.Exists != want {
			t.Errorf("%q: got %+v, want %q", path, got, want)
		}
	}
}

func TestAnUnseenProcessLeavesItsNamespaceUnknown(t *testing.T) {
	c := inventory.Container{State: inventory.StateRunning, PID: 1 << 30}
	if (host.Host{}).Locate(&c); c.Namespace.Exists != inventory.Unknown {
		t.Errorf("%+v", c.Namespace)
	}
}
