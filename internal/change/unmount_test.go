package change

import (
	"os"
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
