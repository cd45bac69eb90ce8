package change

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

func expectGone(b *sandbox.Box, err error) {
	b.T.Helper()
	if !errors.Is(err, inventory.ErrGone) {
		b.T.Errorf("got %v, want it gone", err)
	}
}

func removeDirectory(ctx context.Context, dir string) error {
	_, err := Directories{}.RemoveDirectory(ctx, dir)
	return err
}

func TestADeletionCountsWhatItFrees(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		const size = 1 << 20
		dir := b.Mounted(sandbox.Dead)
		for _, file := range []string{dir + "/web/own", b.Dir + "/shared"} {
			b.Must(os.WriteFile(file, []byte(strings.Repeat("x", size)), 0o600))
			b.Must(os.Link(file, dir+"/web/link-to-"+filepath.Base(file)))
		}
		freed, err := Directories{}.RemoveDirectory(t.Context(), dir)
		if err != nil || freed < size || freed > size*3/2 {
			t.Errorf("freed %d bytes: %v", freed, err)
		}
	})
}

func isMounted(b *sandbox.Box, point string) bool {
	table, err := os.ReadFile("/proc/1/mountinfo")
	b.Must(err)
	return strings.Contains(string(table), " "+point+" ")
}

func TestADirectoryGoesWithNomadsMountsAndNothingElse(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir, neighbour, outside := b.Mounted(sandbox.Dead), b.Mounted(sandbox.Other), b.Dir+"/outside/file"
		b.Tmpfs(dir + "/web/secrets")
		b.Write(outside, dir+"/rebooted/secrets/token", dir+"/web/local/odd \n\xff name")
		b.Must(os.Chmod(outside, 0o444))
		b.Must(os.Link(outside, dir+"/web/hard"))
		for _, link := range []string{"/web/soft", "/web/secrets/soft", "/rebooted/private"} {
			b.Must(os.Symlink(b.Dir+"/outside", dir+link))
		}
		b.Must(os.Symlink("data", b.Dir+"/link"))

		b.Must(removeDirectory(t.Context(), b.Dir+"/link/alloc/"+string(sandbox.Dead)))
		b.Removed(dir)
		b.Kept(neighbour + "/web/secrets/token")
		if info, err := os.Stat(outside); err != nil || info.Mode() != 0o444 || info.Size() == 0 {
			t.Errorf("the host's own file: %v, %v", info, err)
		}
		expectGone(b, removeDirectory(t.Context(), dir))
	})
}

// The test runs itself again, with copies of the mounts as a systemd unit has.
func TestADirectoryIsUnmountedInTheHostsNamespace(t *testing.T) {
	const variable = "REAPER_TEST_DIRECTORY"
	if dir := os.Getenv(variable); dir != "" {
		if err := removeDirectory(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
		return
	}
	sandbox.Run(t, func(b *sandbox.Box) {
		dir := b.Mounted(sandbox.Dead)
		const script = `mount --bind -o ro "$0" "$0" && exec "$@"`
		again := exec.Command("unshare", "--mount", "--propagation=slave", "sh", "-c", script, b.AllocDir, os.Args[0], "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), variable+"="+dir)
		if output, err := again.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
		b.Removed(dir)
	})
}

func TestAForeignMountKeepsTheWholeDirectory(t *testing.T) {
	for _, point := range []string{"/alloc/data/volume", "/web/secrets", "/web/secrets/volume", "/web/alloc", ""} {
		t.Run("on "+strings.ReplaceAll(point, "/", " "), func(t *testing.T) {
			sandbox.Run(t, func(b *sandbox.Box) {
				dir, volume := b.Mounted(sandbox.Dead), b.Dir+"/volume"
				b.Tmpfs(volume)
				b.Write(volume + "/web/secrets/data")
				b.Bind(volume, dir+point)
				want := "a mount that Nomad did not make"
				if point == "" {
					want = "it is a mount point"
				}
				expectRefusal(b, removeDirectory(t.Context(), dir), want)
				if point == "" || strings.Contains(point, "secrets") {
					expectRefusal(b, Directories{}.RemoveSecrets(t.Context(), dir, []string{dir + "/web/secrets"}), want)
				}
				b.Kept(volume + "/web/secrets/data")
				b.Must(unix.Unmount(dir+point, 0))
				b.Kept(dir+"/web/secrets/token", dir+"/web/alloc/data/file")
			})
		})
	}
}

func TestOnlyAnAllocationsRealDirectoryIsDeleted(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir := b.Alloc(sandbox.Other)
		b.Must(os.Symlink(string(sandbox.Other), b.Path(sandbox.Dead)))
		t.Chdir(b.AllocDir)
		for _, path := range []string{b.AllocDir, dir + "/alloc", dir + "/..", string(sandbox.Other), ""} {
			expectRefusal(b, removeDirectory(t.Context(), path), "not an allocation's directory")
		}
		expectRefusal(b, removeDirectory(t.Context(), b.Path(sandbox.Dead)), "it is a link")
		b.Kept(dir+"/alloc/data/file", b.Path(sandbox.Dead))
	})
}

func TestAMountInUseIsNotDetached(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir := b.Mounted(sandbox.Dead)
		user := b.Start(&sandbox.Program{Setup: "cd " + dir + "/web/alloc"})
		expectRefusal(b, removeDirectory(t.Context(), dir), "busy")
		b.Kept(dir+"/web/alloc/data/file", dir+"/web/secrets/token")
		b.Kill(user)
		b.Must(removeDirectory(t.Context(), dir))
	})
}

// The mount table is read once, so these mounts stand for ones that are made after that.
func TestDeletingEntersNoMountThatCameLate(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir, volume := b.Mounted(sandbox.Dead), b.Dir+"/volume"
		b.Write(volume + "/data")
		b.Must(withAllocDir(t.Context(), dir, func(d allocDir) error {
			b.Bind(volume, dir+"/web/secrets")
			expectRefusal(b, d.removeSecrets(t.Context(), "web/secrets"), "another file system")
			b.Bind(volume, dir+"/web/local/volume")
			local, err := openDir(d.fd, "web/local")
			b.Must(err)
			_, _, err = emptyTree(t.Context(), local)
			expectRefusal(b, err, "mount point")
			return nil
		}))
		b.Kept(volume + "/data")
	})
}

func TestDeletingDoesNotFollowADirectoryThatIsMovedAway(t *testing.T) {
	b := &sandbox.Box{T: t, Dir: t.TempDir()}
	b.Mkdir(b.Dir + "/tree/sub")
	b.Write(b.Dir + "/outside/data")
	d := descent{fd: -1}
	defer func() { closeFD(d.fd) }()
	t.Chdir(b.Dir)
	b.Must(d.enter(unix.AT_FDCWD, "tree"))
	b.Must(d.enter(d.fd, "sub"))
	b.Must(os.Rename(b.Dir+"/tree/sub", b.Dir+"/outside/sub"))
	expectRefusal(b, d.leave(), "moved")
	b.Kept(b.Dir + "/outside/sub")
}

// countdown is a context that ends after it has been asked a number of times.
type countdown struct {
	context.Context
	left int
}

func (c *countdown) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestADeepAndWideDeletionThatIsCutShortIsFinished(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		b.Tmpfs(b.AllocDir)
		dir := b.Alloc(sandbox.Dead)
		b.Write(dir+"/a/secrets/token", dir+"/z/secrets/token")
		for i := range 3000 {
			b.Write(fmt.Sprint(dir, "/a/local/", i), fmt.Sprint(dir, "/z/local/", i))
		}
		t.Chdir(dir + "/web")
		for range 5000 {
			b.Must(errors.Join(os.Mkdir("deeper", 0o700), unix.Chdir("deeper")))
		}
		b.Must(unix.Chdir("/"))
		b.Must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
		if err := removeDirectory(&countdown{t.Context(), 1000}, dir); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		b.Removed(dir+"/a/secrets/token", dir+"/z/secrets/token")
		b.Must(removeDirectory(t.Context(), dir))
		b.Removed(dir)
	})
}

func TestSecretsAreEmptiedInEveryCopyAndBelowTheMount(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir := b.Alloc(sandbox.Dead)
		b.Write(dir+"/web/secrets/hidden", dir+"/rebooted/secrets/sub/token")
		b.Mounted(sandbox.Dead)
		holder := b.Start(&sandbox.Program{Under: "unshare --mount --propagation private"})
		copied := fmt.Sprintf("/proc/%d/root%s/web/secrets/token", holder, dir)
		b.Kept(copied)

		secrets := []string{dir + "/web/secrets", dir + "/rebooted/secrets", dir + "/absent/secrets"}
		b.Must(Directories{}.RemoveSecrets(t.Context(), dir, secrets))
		b.Removed(copied, dir+"/web/secrets/hidden", dir+"/rebooted/secrets/sub")
		b.Kept(dir+"/web/secrets", dir+"/web/alloc/data/file")
		if isMounted(b, dir+"/web/secrets") || !isMounted(b, dir+"/web/private") {
			t.Error("want only web/secrets unmounted")
		}
		expectGone(b, Directories{}.RemoveSecrets(t.Context(), dir, secrets))
		b.Must(Directories{}.RemoveSecrets(t.Context(), dir, []string{dir + "/web/private"}))
	})
}

func TestOnlyATasksSecretsAreSecrets(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		dir, outside := b.Alloc(sandbox.Dead), b.Dir+"/outside"
		b.Write(outside + "/secrets/key")
		b.Must(os.Symlink("../../../outside", dir+"/linked"))
		b.Mkdir(dir + "/task")
		b.Must(os.Symlink("../../../../outside/secrets", dir+"/task/secrets"))
		b.Bind(outside, dir+"/mounted")
		b.Tmpfs(dir + "/volume")
		b.Tmpfs(dir + "/volume/private")
		for _, secrets := range []string{
			dir + "/alloc/secrets", dir + "/web/local", dir + "/web/local/secrets", dir + "/../secrets", b.Path(sandbox.Other) + "/web/secrets",
			dir + "/linked/secrets", dir + "/task/secrets", dir + "/mounted/secrets", dir + "/volume/private",
		} {
			b.Write(secrets + "/key")
			expectRefusal(b, Directories{}.RemoveSecrets(t.Context(), dir, []string{secrets}), secrets)
			b.Kept(secrets + "/key")
		}
	})
}
