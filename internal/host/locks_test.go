package host_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"reaper/internal/host"
)

func TestOnlyAnExclusiveLockMakesAHolder(t *testing.T) {
	for name, test := range map[string]struct {
		lock int
		want bool
	}{"exclusive": {unix.LOCK_EX, true}, "shared": {unix.LOCK_SH, false}, "only open": {unix.LOCK_UN, false}} {
		t.Run(name, func(t *testing.T) {
			file, err := os.Create(t.TempDir() + "/state.db")
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = file.Close() }()
			if err := unix.Flock(int(file.Fd()), test.lock); err != nil {
				t.Fatal(err)
			}
			for _, likely := range []int{0, os.Getpid(), os.Getppid()} {
				if since, held := host.LockHolder(file.Name(), likely); held != test.want || since.IsZero() == held {
					t.Errorf("with process %d as the likely one: held is %v, since %v", likely, held, since)
				}
			}
		})
	}
}
