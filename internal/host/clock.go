package host

import (
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"reaper/internal/inventory"
)

// Uptime reads the kernel's clock. It is zero if that fails.
func (Host) Uptime() inventory.Uptime {
	var now unix.Timespec
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return inventory.Uptime{}
	}
	return inventory.Uptime{Boot: strings.TrimSpace(string(boot)), Elapsed: time.Duration(now.Nano())}
}
