package change

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
	"reaper/internal/host/sandbox"
	"reaper/internal/inventory"
)

// bindForExec2 makes an allocation's directory with the mounts that Nomad gives an exec2 task, and
// returns the directory that the task works in.
func bindForExec2(b *sandbox.Box, id inventory.AllocID) string {
	dir, outside := b.Alloc(id), b.Dir+"/alloc_mounts/"+string(id)+"-web"
	b.Tmpfs(dir + "/web/secrets")
	b.Write(dir + "/web/secrets/token")
	b.Bind(dir+"/web", outside)
	b.Bind(dir+"/alloc", outside+"/alloc")
	b.Bind(dir+"/web/secrets", outside+"/secrets")
	return outside
}

func usersOfDead(b *sandbox.Box) []inventory.User {
	b.T.Helper()
	users, err := host.Host{}.Users(map[inventory.AllocID]string{sandbox.Dead: b.Path(sandbox.Dead)}, nil)
	b.Must(err)
	return users[sandbox.Dead]
}

func TestExec2sBindsGoWithTheSecretsAndTheDirectory(t *testing.T) {
	for name, propagation := range map[string]uintptr{"shared": unix.MS_SHARED, "private": unix.MS_PRIVATE} {
		for _, secretsFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(name, secretsFirst), func(t *testing.T) {
				sandbox.Run(t, func(b *sandbox.Box) {
					b.Must(unix.Mount("", "/", "", unix.MS_REC|propagation, ""))
					dir, outside, neighbour := b.Path(sandbox.Dead), bindForExec2(b, sandbox.Dead), bindForExec2(b, sandbox.Other)
					holder := b.Start(&sandbox.Program{Under: "unshare --mount --propagation private"})
					copied := fmt.Sprintf("/proc/%d/root%s/secrets/token", holder, outside)
					b.Kept(copied)
					if users := usersOfDead(b); len(users) > 0 {
						t.Errorf("Nomad's binds pass for users: %+v", users)
					}
					if secretsFirst {
						b.Must(Directories{}.RemoveSecrets(t.Context(), dir, []string{dir + "/web/secrets"}))
						b.Removed(copied, outside+"/secrets/token", dir+"/web/secrets/token")
						b.Kept(outside + "/alloc/data/file")
						if isMounted(b, outside+"/secrets") || isMounted(b, dir+"/web/secrets") {
							t.Error("the secrets are still mounted")
						}
					}
					b.Must(removeDirectory(t.Context(), dir))
					b.Removed(dir, outside, copied)
					b.Kept(neighbour+"/secrets/token", neighbour+"/alloc/data/file")
				})
			})
		}
	}
}

func TestWhatUsesExec2sBindsUsesTheDirectory(t *testing.T) {
	sandbox.Run(t, func(b *sandbox.Box) {
		outside := bindForExec2(b, sandbox.Dead)
		for setup, want := range map[string]inventory.Use{
			"cd " + outside + "/local":               inventory.UsesFiles,
			"exec 5<" + outside + "/alloc/data/file": inventory.UsesFiles,
			"exec 5<" + outside + "/secrets/token":   inventory.UsesSecrets,
		} {
			pid := b.Start(&sandbox.Program{Setup: setup})
			if users := usersOfDead(b); len(users) != 1 || users[0].PID != pid || users[0].Use != want {
				t.Errorf("%s: %+v", setup, users)
			}
			b.Kill(pid)
		}
		// The name alone does not make a bind Nomad's.
		b.Bind(b.Path(sandbox.Dead)+"/alloc/data", b.Dir+"/export/"+string(sandbox.Dead)+"-web")
		if users := usersOfDead(b); len(users) != 1 || users[0].PID != 1 {
			t.Errorf("someone else's bind: %+v", users)
		}
	})
}
