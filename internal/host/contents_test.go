package host_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

func contentsOf(b *box, dir string) inventory.Contents {
	b.T.Helper()
	all, err := host.Host{}.Contents(map[inventory.AllocID]string{dead: dir})
	b.Must(err)
	return all[dead]
}

func TestSecretsAreMountedOrHoldFiles(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Mounted(dead)
		b.Must(os.Symlink("data", b.Dir+"/link"))
		dir := b.Dir + "/link/alloc/" + string(dead)
		b.Write(dir+"/rebooted/secrets/token", dir+"/alloc/secrets/data", dir+"/web/local/secrets/data", b.Dir+"/outside/secrets/key")
		b.Mkdir(dir + "/rebooted/private")
		b.Must(os.Symlink(b.Dir+"/outside", dir+"/linked"))
		b.Must(os.Symlink(b.Dir+"/outside/secrets", dir+"/alloc/private"))
		got := contentsOf(b, dir)
		want := []string{dir + "/rebooted/secrets", dir + "/web/private", dir + "/web/secrets"}
		if got.Real != inventory.Yes || !slices.Equal(got.Secrets, want) || got.ForeignMounts != nil || time.Since(got.Created).Abs() > time.Minute {
			t.Errorf("%+v", got)
		}
	})
}

func TestAnyOtherMountIsForeign(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Alloc(dead)
		b.Tmpfs(b.Dir + "/shm")
		b.Bind(b.Dir+"/shm", dir+"/a/secrets")
		b.Tmpfs(b.Dir + "/gone")
		b.Bind(b.Dir+"/gone/part", dir+"/b/secrets")
		b.Must(unix.Unmount(b.Dir+"/gone", 0))
		b.Bind(b.Dir+"/volume", dir+"/c/secrets")
		b.Mkdir(dir+"/d/secrets", dir+"/e/secrets")
		b.Must(unix.Mount("vault", dir+"/d/secrets", "tmpfs", 0, ""))
		b.Must(unix.Mount("tmpfs", dir+"/e/secrets", "ramfs", 0, ""))
		b.Bind(b.Alloc(other)+"/alloc", dir+"/f/alloc")
		b.Bind(dir+"/alloc", dir+"/g/shared")
		b.Tmpfs(dir + "/h/local/secrets")
		var want []string
		for _, name := range []string{"a/secrets", "b/secrets", "c/secrets", "d/secrets", "e/secrets", "f/alloc", "g/shared", "h/local/secrets"} {
			want = append(want, dir+"/"+name)
		}
		if got := contentsOf(b, dir); !slices.Equal(got.ForeignMounts, want) || got.Secrets != nil {
			t.Errorf("%+v", got)
		}
	})
}

func TestABindWithinTheDirectoryIsNomadsOnlyInNomadsPlaces(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Alloc(dead)
		b.Bind(dir+"/alloc/data", dir+"/web/alloc/data")
		if got := contentsOf(b, dir).ForeignMounts; !slices.Equal(got, []string{dir + "/web/alloc/data"}) {
			t.Error(got)
		}
	})
}

func TestOnlyADirectoryIsReal(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		link, file, mount, absent := b.Dir+"/link", b.Dir+"/file", b.Dir+"/mount", b.Dir+"/absent/dir"
		b.Must(os.Symlink(b.Alloc(dead), link))
		b.Write(file)
		b.Bind(b.Dir+"/volume", mount)
		for _, dir := range []string{link, file, mount, absent} {
			if got := contentsOf(b, dir); got.Real != inventory.No {
				t.Errorf("%s: %+v", dir, got)
			}
		}
	})
}

func TestNamespaceFiles(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Tmpfs("/run")
		if got, err := (host.Host{}).NamespaceFiles(); len(got) > 0 || err != nil {
			t.Error(got, err)
		}
		b.Write("/run/netns/"+string(dead), "/run/netns/cni-1")
		if got, err := (host.Host{}).NamespaceFiles(); len(got) != 1 || !got[dead] || err != nil {
			t.Error(got, err)
		}
	})
}

func measure(sizes *host.Sizes, dir string) inventory.Size {
	return sizes.Measure([]string{dir}, time.Minute)[dir]
}

const mebibyte = 1 << 20

func writeMebibyte(t *testing.T, file string) {
	content := make([]byte, mebibyte)
	_, _ = rand.Read(content) // A file system may compress anything else.
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestASizeIsWhatDeletingWouldFree(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Mounted(dead)
		b.Mkdir(b.Dir + "/outside")
		for _, file := range []string{dir + "/alloc/data/big", dir + "/web/secrets/big", b.Dir + "/outside/linked", b.Dir + "/outside/bound"} {
			writeMebibyte(t, file)
		}
		b.Must(os.Link(b.Dir+"/outside/linked", dir+"/web/hard"))
		b.Must(os.Symlink(b.Dir+"/outside", dir+"/web/soft"))
		b.Must(unix.Mount(b.Dir+"/outside/bound", dir+"/alloc/data/file", "", unix.MS_BIND, ""))
		if got := measure(new(host.Sizes), dir); !got.Measured || got.Bytes/mebibyte != 1 {
			t.Errorf("%+v", got)
		}
	})
}

func TestSizesAreKeptForAnHourWhileAskedFor(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		var sizes host.Sizes
		expect := func(when string, want int64) {
			if got := measure(&sizes, dir); !got.Measured || got.Bytes/mebibyte != want {
				t.Errorf("%s: %+v", when, got)
			}
		}
		expect("at first", 0)
		writeMebibyte(t, dir+"/a")
		time.Sleep(59 * time.Minute)
		expect("within the hour", 0)
		time.Sleep(time.Minute)
		expect("after it", 1)
		writeMebibyte(t, dir+"/b")
		if got := sizes.Measure([]string{dir + "/absent"}, time.Minute); len(got) != 1 || got[dir+"/absent"].Measured {
			t.Errorf("%+v", got)
		}
		expect("once forgotten", 2)
	})
}

func BenchmarkContentsOf400Directories(b *testing.B) {
	files := box{T: b, AllocDir: b.TempDir()}
	dirs := map[inventory.AllocID]string{}
	for i := range 400 {
		id := inventory.AllocID(fmt.Sprintf("%08d%s", i, dead[8:]))
		dirs[id] = files.Alloc(id)
	}
	for b.Loop() {
		_, err := host.Host{}.Contents(dirs)
		files.Must(err)
	}
}

func TestAllocDirMayBeALink(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(os.MkdirAll(dir+"/real/"+string(dead), 0o700), os.Symlink("real", dir+"/link")); err != nil {
		t.Fatal(err)
	}
	got, err := host.Host{}.Directories(dir + "/link")
	if err != nil || len(got) != 1 || got[dead] != dir+"/link/"+string(dead) {
		t.Errorf("%v, %v", got, err)
	}
}
