package sandbox

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// The allocations that tests use. Each has one task, "web".
const (
	Dead  inventory.AllocID = "dead0000-0000-4000-8000-000000000000"
	Other inventory.AllocID = "11110000-0000-4000-8000-000000000000"
)

// Path is an allocation's directory.
func (b *Box) Path(id inventory.AllocID) string { return b.AllocDir + "/" + string(id) }

// FIFO is where the output of an allocation's task goes.
func (b *Box) FIFO(id inventory.AllocID) string { return b.Path(id) + "/alloc/logs/.web.stdout.fifo" }

// Alloc makes an allocation's directory without mounts, unless it is there, and returns it.
func (b *Box) Alloc(id inventory.AllocID) string {
	dir := b.Path(id)
	if !Exists(b.FIFO(id)) {
		b.Mkdir(dir+"/web/secrets", dir+"/web/private", dir+"/web/alloc", dir+"/web/local")
		b.Write(dir+"/alloc/logs/web.stdout.0", dir+"/web/executor.out", dir+"/alloc/data/file")
		b.Must(unix.Mkfifo(b.FIFO(id), 0o666))
	}
	return dir
}

// Mounted is Alloc with the mounts that Nomad 2 makes for an exec task, and with a secret.
func (b *Box) Mounted(id inventory.AllocID) string {
	dir := b.Alloc(id)
	b.Tmpfs(dir + "/web/secrets")
	b.Tmpfs(dir + "/web/private")
	b.Bind(dir+"/alloc", dir+"/web/alloc")
	b.Bind(dir+"/alloc/logs", dir+"/web/alloc/logs")
	b.Write(dir + "/web/secrets/token")
	return dir
}

// Mkdir makes directories and those above them.
func (b *Box) Mkdir(dirs ...string) {
	b.T.Helper()
	for _, dir := range dirs {
		b.Must(os.MkdirAll(dir, 0o755))
	}
}

// Write makes small files and the directories above them.
func (b *Box) Write(files ...string) {
	b.T.Helper()
	for _, file := range files {
		b.Mkdir(filepath.Dir(file))
		b.Must(os.WriteFile(file, []byte("content"), 0o644))
	}
}

// Tmpfs mounts a new tmpfs.
func (b *Box) Tmpfs(point string) {
	b.T.Helper()
	b.Mkdir(point)
	b.Must(unix.Mount("tmpfs", point, "tmpfs", 0, ""))
}

// Bind mounts one directory on another.
func (b *Box) Bind(source, point string) {
	b.T.Helper()
	b.Mkdir(source, point)
	b.Must(unix.Mount(source, point, "", unix.MS_BIND, ""))
}

// DeadMount mounts a FUSE file system that nothing serves, so that any use of it hangs.
func (b *Box) DeadMount(point string) {
	b.T.Helper()
	b.Mkdir(point)
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	b.Must(err)
	b.T.Cleanup(func() { _ = unix.Close(device) })
	b.Must(unix.Mount("dead", point, "fuse", 0, "rootmode=40000,user_id=0,group_id=0,fd="+strconv.Itoa(device)))
}

// Exists follows no link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Kept fails the test unless all the files exist.
func (b *Box) Kept(paths ...string) {
	b.T.Helper()
	for _, path := range paths {
		if !Exists(path) {
			b.T.Errorf("%s is gone", path)
		}
	}
}

// Removed fails the test if any of the files exists.
func (b *Box) Removed(paths ...string) {
	b.T.Helper()
	for _, path := range paths {
		if Exists(path) {
			b.T.Errorf("%s is still there", path)
		}
	}
}
