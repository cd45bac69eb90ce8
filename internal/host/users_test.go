package host_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

const ownMounts = "unshare --mount --propagation slave"

func usersOf(b *box, dir string, containers ...inventory.Container) []inventory.User {
	b.T.Helper()
	users, err := host.Host{}.Users(map[inventory.AllocID]string{dead: dir}, containers)
	b.Must(err)
	return users[dead]
}

func usesOf(users []inventory.User, pid int) string {
	var uses []string
	for _, user := range users {
		if user.PID == pid {
			uses = append(uses, string(user.Use))
		}
	}
	slices.Sort(uses)
	return strings.Join(uses, " ")
}

func TestWhoUsesADirectory(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Mounted(dead)
		b.Mkdir(b.Dir + "/mnt")
		b.Write(b.Dir+"/backup/"+string(dead)+"/file", dir+"-old/file")
		b.Must(os.Link(dir+"/alloc/data/file", b.Dir+"/hard-link"))
		b.Must(exec.Command("cp", "/bin/sh", dir+"/web/local/sh").Run())
		expand := strings.NewReplacer("DIR", dir, "ALLOCS", b.AllocDir, "MNT", b.Dir+"/mnt", "BOX", b.Dir, "ID", string(dead)).Replace
		tests := map[string]*struct {
			under, setup, want string
			pid                int
		}{
			"works in it":                {setup: "cd DIR", want: "files"},
			"has a file open":            {setup: "exec 5<DIR/alloc/data/file", want: "files"},
			"has a deleted file open":    {setup: "exec 5>DIR/gone; rm DIR/gone", want: "files"},
			"runs a program of it":       {under: "sh -c 'exec DIR/web/local/sh script'", want: "files"},
			"has a secret open":          {setup: "exec 5<DIR/web/secrets/token", want: "secrets"},
			"holds the FIFO":             {setup: "exec 5<>DIR/alloc/logs/.web.stdout.fifo", want: "fifo"},
			"holds it through a bind":    {under: ownMounts, setup: "mount --bind DIR/alloc MNT; exec 5<>MNT/logs/.web.stdout.fifo", want: "fifo files"},
			"bears the ID":               {under: "env NOMAD_ALLOC_ID=" + string(dead), want: "id"},
			"is in its cgroup":           {setup: b.Join(b.Cgroup(dead)), want: "id"},
			"binds a part":               {under: ownMounts, setup: "mount --bind DIR/web/local MNT", want: "files"},
			"binds the secrets":          {under: ownMounts, setup: "mount --bind DIR/web/secrets MNT", want: "secrets"},
			"binds them under that name": {under: ownMounts, setup: "mount -t tmpfs tmpfs MNT; mkdir -p MNT/ID/web/secrets; mount --bind DIR/web/secrets MNT/ID/web/secrets", want: "secrets"},
			"reads under another name":   {under: ownMounts, setup: "mount --rbind ALLOCS MNT; exec 5<MNT/ID/alloc/data/file", want: "files"},
			"works under another name":   {under: ownMounts, setup: "mount --rbind ALLOCS MNT; cd MNT/ID/web", want: "files"},
			"reads in a detached mount":  {under: ownMounts, setup: "mount --bind ALLOCS MNT; exec 5<MNT/ID/alloc/data/file; umount -l MNT", want: "files"},
			"works in a hidden one":      {under: ownMounts, setup: "cd DIR/web; mount -t tmpfs tmpfs ALLOCS", want: "files"},

			"is sandboxed":          {under: ownMounts},
			"binds all of them":     {under: ownMounts, setup: "mount --rbind ALLOCS MNT"},
			"reads a backup":        {setup: "cd BOX/backup/ID; exec 5<file 6<DIR-old/file"},
			"reads a hard link":     {setup: "exec 5<BOX/hard-link"},
			"has the same name":     {under: ownMounts, setup: "mount -t tmpfs tmpfs ALLOCS; mkdir DIR; exec 5>DIR/file"},
			"uses another one only": {setup: "cd " + b.Mounted(other)},
		}
		for _, test := range tests {
			test.pid = b.Start(&program{Under: strings.Replace(test.under, "DIR", dir, 1), Setup: expand(test.setup)})
		}
		own, err := os.Open(dir)
		b.Must(err)
		defer func() { _ = own.Close() }()
		users := usersOf(b, dir)
		for name, test := range tests {
			if got := usesOf(users, test.pid); got != test.want {
				t.Errorf("one that %s: got %q, want %q", name, got, test.want)
			}
		}
		if got := usesOf(users, os.Getpid()) + usesOf(users, 1); got != "" {
			t.Errorf("reaper itself, or the host: %q", got)
		}
		b.Bind(dir+"/alloc/data", b.Dir+"/export")
		if got := usesOf(usersOf(b, dir), 1); got != "files" {
			t.Errorf("a bind on the host: %q", got)
		}
	})
}

func TestARootInADirectoryIsAUse(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Alloc(dead)
		inside := *b
		inside.Dir = dir + "/web/local"
		pid := inside.Start(&program{Under: foreignRoot(&inside)})
		if !slices.ContainsFunc(usersOf(b, dir), func(u inventory.User) bool { return u.PID == pid && strings.Contains(u.Who, "root in") }) {
			t.Errorf("%+v", usersOf(b, dir))
		}
	})
}

func TestUsersOfADeletedDirectoryBehindALink(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		logmon := b.Start(b.Helper(inventory.Logmon, dead))
		b.Mkdir(b.Dir + "/mnt")
		binder := b.Start(&program{Under: ownMounts, Setup: "mount --bind " + b.Path(dead) + "/alloc " + b.Dir + "/mnt"})
		b.Must(os.Symlink("data", b.Dir+"/link"))
		b.Must(os.RemoveAll(b.AllocDir))
		users := usersOf(b, b.Dir+"/link/alloc/"+string(dead))
		if usesOf(users, logmon) != "fifo files" || usesOf(users, binder) != "files" {
			t.Errorf("%+v", users)
		}
	})
}

func TestContainersThatBindADirectory(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Mounted(dead)
		b.Must(os.Symlink("data/alloc/"+string(dead)+"/alloc", b.Dir+"/current"))
		b.Must(os.Symlink("loop", b.Dir+"/loop"))
		b.Bind(b.AllocDir, b.Dir+"/alias")
		for source, want := range map[string]string{
			dir: "files", dir + "/alloc/data/": "files", dir + "/web/secrets/token": "secrets", b.Dir + "/current/data": "files",
			b.Dir + "/alias/" + string(dead): "files", b.AllocDir: "", dir + "-old": "", b.Dir + "/loop": "", "/": "",
		} {
			users := usersOf(b, dir, inventory.Container{ID: "c", Binds: []string{source}})
			users = slices.DeleteFunc(users, func(u inventory.User) bool { return u.Container != "c" })
			if got := usesOf(users, 0); got != want {
				t.Errorf("%s: got %q, want %q", source, got, want)
			}
		}
	})
}

func TestADeadMountHangsNoLook(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir, volume := b.Alloc(dead), b.Dir+"/csi/"+string(dead)
		b.DeadMount(volume)
		b.DeadMount(dir + "/web/secrets")
		b.DeadMount(dir + "/task")
		fd, err := unix.Open(volume, unix.O_PATH, 0) // The next program inherits it.
		b.Must(err)
		b.Start(&program{})
		b.Must(unix.Close(fd))
		if users := usersOf(b, dir, inventory.Container{ID: "c", Binds: []string{volume + "/data"}}); users != nil {
			t.Errorf("%+v", users)
		}
		if got := contentsOf(b, dir); len(got.ForeignMounts) != 2 || got.Secrets != nil {
			t.Errorf("%+v", got)
		}
		if got := measure(new(host.Sizes), dir); !got.Measured {
			t.Errorf("%+v", got)
		}
	})
}

func TestWhichContainerAProcessBelongsTo(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		var containers []inventory.Container
		for i := range 6 {
			containers = append(containers, inventory.Container{ID: fmt.Sprintf("%064d", i), State: inventory.StateStopping})
		}
		bearer := func(setup string) *program {
			return &program{Under: "env NOMAD_ALLOC_ID=" + string(dead) + " " + ownMounts, Setup: setup}
		}
		want := map[int]string{}
		want[b.Start(bearer(b.Join("/docker-"+containers[0].ID+".scope/init.scope")))] = containers[0].ID
		for i, parent := range map[int]*program{
			1: {Name: "conmon", Args: []string{"script", "-c", containers[1].ID}},
			2: {Name: "containerd-shim-runc-v2", Args: []string{"script", "-id", containers[2].ID}},
			3: {},
		} {
			parent.Under, parent.Child = bearer("").Under, bearer("")
			want[b.Start(parent)] = containers[i].ID
			want[parent.Child.PID] = containers[i].ID
			if i == 3 {
				containers[i].PID = parent.PID
			}
		}
		// The number of a container that has ended is now that of a process of the host.
		containers[4].PID = b.Start(&program{Under: "env NOMAD_ALLOC_ID=" + string(dead)})
		want[containers[4].PID] = ""
		want[b.Start(&program{Name: "podman", Args: []string{"script", "-c", containers[5].ID}, Under: bearer("").Under})] = ""

		processes, err := host.Host{}.Processes(nil, true, containers)
		b.Must(err)
		users := usersOf(b, b.Path(dead), containers...)
		if len(processes[dead]) != len(want) || len(users) != len(want) {
			t.Fatalf("%+v\n%+v", processes, users)
		}
		for i, p := range processes[dead] {
			if p.Container != want[p.PID] || users[i].Container != want[users[i].PID] {
				t.Errorf("%+v and %+v, want %q", p, users[i], want[p.PID])
			}
		}
		for i, c := range containers {
			if has, err := (host.Host{}).HasProcess(c); has != (i < 4) || err != nil {
				t.Errorf("container %d: has a process: %v, %v", i, has, err)
			}
		}
	})
}

func TestAnOverlayUsesItsLayers(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Tmpfs(b.Dir + "/data") // An overlay's upper directory cannot be on just any file system.
		dir, spare := b.Alloc(dead), b.Dir+"/data/spare"
		b.Mkdir(b.Dir+"/mnt", b.Dir+"/view", spare+"/l", spare+"/u", spare+"/w", dir+"/u", dir+"/w", dir+"/l")
		b.Must(os.Symlink(dir+"/l", b.Dir+"/a link: odd"))
		expand := strings.NewReplacer("DIR", dir, "ALLOCS", b.AllocDir, "SPARE", spare, "BOX", b.Dir, "ID", string(dead)).Replace
		for _, test := range []struct{ first, options, want string }{
			{"", "lowerdir=SPARE/l,upperdir=DIR/u,workdir=SPARE/w", "files"},
			{"", "lowerdir=SPARE/l,upperdir=SPARE/u,workdir=DIR/w", "files"},
			{"", "lowerdir=SPARE/l:DIR/l", "files"},
			{"", `lowerdir=SPARE/l:BOX/a link\: odd`, "files"},
			{"cd ALLOCS", "lowerdir=SPARE/l:ID/l", "files"},
			{"mount --bind ALLOCS BOX/view", "lowerdir=SPARE/l:BOX/view/ID/l", "files"},
			{"", "lowerdir=SPARE/l,upperdir=SPARE/u,workdir=SPARE/w", ""},
		} {
			pid := b.Start(&program{Under: ownMounts, Setup: expand(test.first + "\nmount -t overlay -o '" + test.options + "' overlay BOX/mnt")})
			if got := usesOf(usersOf(b, dir), pid); got != test.want {
				t.Errorf("%s: got %q, want %q", test.options, got, test.want)
			}
			b.Kill(pid)
		}
		b.Must(unix.Mount("overlay", b.Dir+"/mnt", "overlay", 0, expand("lowerdir=SPARE/l,upperdir=DIR/u,workdir=DIR/w")))
		if got := usesOf(usersOf(b, dir), 1); got != "files" {
			t.Errorf("an overlay on the host: %q", got)
		}
	})
}

func TestAVolumeUsesWhatItWouldMount(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		dir := b.Alloc(dead)
		for volume, want := range map[inventory.Volume]int{
			{Device: dir + "/alloc/data", Options: "bind"}:                  1,
			{Device: "overlay", Options: "lowerdir=/usr:" + dir + "/alloc"}: 1,
			{Device: b.Alloc(other), Options: "bind"}:                       0,
			{Device: "//server/share", Options: "username=a,password=b"}:    0,
			{}: 0,
		} {
			if users, err := (host.Host{}).Users(map[inventory.AllocID]string{dead: dir}, nil, volume); len(users[dead]) != want || err != nil {
				t.Errorf("%+v: %+v, %v", volume, users, err)
			}
		}
	})
}

// startDeep starts a process that works, has a file open and has a mount 5,000 directories below top.
func startDeep(b *box, top string) int {
	const name = "one-level-deeper"
	b.Must(unix.Chdir(top))
	for range 5000 {
		b.Must(errors.Join(os.Mkdir(name, 0o700), unix.Chdir(name)))
	}
	b.Must(os.Mkdir("mount", 0o700))
	b.Must(unix.Mount("tmpfs", "mount", "tmpfs", 0, ""))
	file, err := os.Create("file")
	b.Must(err)
	deep := exec.CommandContext(b.T.Context(), "sleep", "3600")
	deep.Stdout = file
	b.Must(errors.Join(deep.Start(), file.Close(), unix.Chdir("/")))
	return deep.Process.Pid
}

func TestADeepProcessKeepsOnlyWhereItCanBe(t *testing.T) {
	sandbox.Run(t, func(b *box) {
		b.Tmpfs(b.AllocDir)
		dirs := map[inventory.AllocID]string{dead: b.Alloc(dead), other: b.Alloc(other)}
		pid := startDeep(b, dirs[other]+"/web/local")
		users, err := host.Host{}.Users(dirs, nil)
		if err != nil || len(users[dead]) > 0 || usesOf(users[other], pid) != "files" {
			t.Errorf("%+v, %v", users, err)
		}
	})
}
