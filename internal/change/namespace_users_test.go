package change

import (
	"os/exec"
	"testing"

	"reaper/internal/host/sandbox"
)

func TestANamespaceStaysWhileAProcessIsInIt(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		b.Tmpfs("/run")
		path := "/run/netns/" + string(sandbox.Dead)
		b.Write(path)
		b.Must(exec.Command("unshare", "--net="+path, "true").Run())
		unaudited := func(_ string, remove func() error) error { return remove() }
		user := b.Start(&sandbox.Program{Under: "nsenter --net=" + path})

		b.Must(new(Networks).RemoveNamespace(sandbox.Dead, unaudited))
		if !isMounted(b, path) {
			t.Fatal("it was unmounted under a process")
		}
		b.Kill(user)
		b.Must(new(Networks).RemoveNamespace(sandbox.Dead, unaudited))
		b.Removed(path)
	})
}
