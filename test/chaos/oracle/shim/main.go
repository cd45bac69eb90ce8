// Command shim stands where the units expect reaper. It has the kernel hold every signal, deletion
// and unmount until the oracle has judged it, and then becomes the program that is beside its sockets.
// The programs that reaper starts are held in the same way.
package main

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Package oracle has the same names. The shim does not import it, so that it builds in a moment.
const (
	tapDir = "/opt/oracle"
	mark   = "ORACLE_TAPPED=1"
)

func main() {
	fmt.Fprintln(os.Stderr, "shim:", become())
	os.Exit(1)
}

func become() error {
	role := "operator"
	if len(os.Args) > 1 {
		role = cmp.Or(map[string]string{"run": "daemon", "prestart": "prestart"}[os.Args[1]], role)
	}
	oracle, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: tapDir + "/" + role + "-calls.sock"})
	if err != nil {
		return err
	}
	// The filter belongs to a thread, and must be on the one that calls exec.
	runtime.LockOSThread()
	listener, err := installFilter()
	if err != nil {
		return err
	}
	if _, _, err := oracle.WriteMsgUnix([]byte{0}, unix.UnixRights(listener), nil); err != nil {
		return err
	}
	return unix.Exec(tapDir+"/reaper", os.Args, append(os.Environ(), mark))
}

// installFilter returns the descriptor on which the held calls arrive. It closes on exec.
func installFilter() (int, error) {
	const (
		load, jumpIfEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
		// Offsets in the kernel's struct seccomp_data, on a little-endian machine.
		number, thirdArgument = 0, 32
	)
	hold, allow := unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_USER_NOTIF}, unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ALLOW}
	filter := []unix.SockFilter{{Code: load, K: number}}
	for _, call := range []uint32{
		unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UMOUNT2,
	} {
		filter = append(filter, unix.SockFilter{Code: jumpIfEqual, K: call, Jf: 1}, hold)
	}
	// Go's scheduler sends SIGURG to its own threads all the time.
	filter = append(filter,
		unix.SockFilter{Code: jumpIfEqual, K: unix.SYS_TGKILL, Jf: 3},
		unix.SockFilter{Code: load, K: thirdArgument},
		unix.SockFilter{Code: jumpIfEqual, K: uint32(unix.SIGURG), Jt: 1},
		hold, allow)

	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("install a seccomp filter, which needs Linux 5.19: %w", errno)
	}
	return int(listener), nil
}
