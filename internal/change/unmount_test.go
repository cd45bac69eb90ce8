package change

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
)

// The mount table is read before the unmount. Each case changes what a name leads to in between.
func TestAnUnmountReachesOnlyTheMountThatWasSeen(t *testing.T) {
	for name, test := range map[string]struct {
		// swap returns the mount that the name now leads to.
		swap  func(b *sandbox.Box, dir string) string
		mount host.Mount
	}{
		"a link in its place": {func(b *sandbox.Box, dir string) string {
			b.Must(os.Symlink(b.Dir+"/volume", dir+"/task/alloc"))
			return b.Dir + "/volume"
		}, host.Mount{Path: "task/alloc"}},
		"a link above it": {func(b *sandbox.Box, dir string) string {
			b.Must(os.Symlink("web/local", dir+"/linked"))
			return dir + "/web/local/alloc"
		}, host.Mount{Path: "linked/alloc"}},
		"a name that leads out": {func(b *sandbox.Box, _ string) string { return b.AllocDir + "/alloc" }, host.Mount{Path: "../alloc"}},
		"a mount above the secrets": {func(b *sandbox.Box, dir string) string {
			b.Tmpfs(dir + "/task")
			return dir + "/task/secrets"
		}, host.Mount{Path: "task/secrets", Secrets: true}},
		"a link in place of the secrets": {func(b *sandbox.Box, dir string) string {
			b.Must(os.Symlink(b.Dir+"/volume", dir+"/task/secrets"))
			return b.Dir + "/volume"
		}, host.Mount{Path: "task/secrets", Secrets: true}},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox.Run(t, func(b *sandbox.Box) {
				dir := b.Alloc(sandbox.Dead)
				b.Mkdir(dir + "/task")
				b.Must(withAllocDir(t.Context(), dir, func(d allocDir) error {
					stranger := test.swap(b, dir)
					b.Tmpfs(stranger)
					b.Write(stranger + "/data")
					// A device's number is given out again, so that check alone may pass.
					var stat unix.Stat_t
					b.Must(unix.Stat(stranger, &stat))
					test.mount.Device = stat.Dev
					_ = d.unmount(t.Context(), test.mount) // A link is no mount, which is no error.
					b.Kept(stranger + "/data")
					return nil
				}))
			})
		})
	}
}

// A child has copies of reaper's descriptors until its exec, and so holds a mount that was open at its fork.
func TestAnUnmountOutlastsAPluginThatIsStarting(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		ctx, stop := context.WithCancel(t.Context())
		var plugins sync.WaitGroup
		defer plugins.Wait()
		defer stop()
		for range 4 {
			plugins.Go(func() {
				for ctx.Err() == nil {
					_ = exec.CommandContext(ctx, "/bin/true").Run() // Only its start matters.
				}
			})
		}
		dir := b.Alloc(sandbox.Dead)
		b.Must(withAllocDir(ctx, dir, func(d allocDir) error {
			for range 300 {
				b.Must(d.unmount(ctx, mountSecrets(b, dir)))
			}
			return nil
		}))
	})
}

func TestAMountThatStaysInUseStaysInSight(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir := b.Alloc(sandbox.Dead)
		err := withAllocDir(t.Context(), dir, func(d allocDir) error {
			mount := mountSecrets(b, dir)
			user, err := os.Open(dir + "/" + mount.Path)
			b.Must(err)
			defer func() { b.Must(user.Close()) }()
			return d.unmount(t.Context(), mount)
		})
		if !errors.Is(err, unix.EBUSY) {
			t.Error(err)
		}
	})
}

func mountSecrets(b *sandbox.Box, dir string) host.Mount {
	const name = "task/secrets"
	b.Tmpfs(dir + "/" + name)
	b.Write(dir + "/" + name + "/token")
	var stat unix.Stat_t
	b.Must(unix.Stat(dir+"/"+name, &stat))
	return host.Mount{Path: name, Secrets: true, Device: stat.Dev}
}
