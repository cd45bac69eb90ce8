package host

import (
	"path"
	"slices"
	"strings"
)

// Manner is how a task's driver stops it, where that is more than a signal to the main process.
type Manner struct {
	// Group is set for exec2, whose main process is only a wrapper. The driver signals the whole
	// process group, and waits until the cgroup is empty.
	Group bool
	// Monitor has the paths that may lead to the socket through which the qemu driver asks a guest to
	// shut down. The driver makes one only for graceful_shutdown.
	Monitor []string
}

// MannerOf reads that from the command line of a task's main process, so it needs no record of the job.
func (Host) MannerOf(pid int) (Manner, error) {
	args, err := readStrings(pid, "cmdline")
	manner := Manner{Group: path.Base(args[0]) == "unshare" && slices.Contains(args, "exec2-shim")}
	for i, arg := range args[1:] {
		address, _, _ := strings.Cut(arg, ",")
		socket, isUnix := strings.CutPrefix(address, "unix:")
		if name := path.Base(socket); args[i] == "-monitor" && isUnix && (name == "qm.sock" || name == "qemu-monitor.sock") {
			// It is in the task's working directory, which may have been renamed since.
			manner.Monitor = []string{procPath(pid, "cwd/"+name), socket}
		}
	}
	return manner, unlessEnded(pid, err)
}
