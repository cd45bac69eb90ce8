package oracle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"reaper/internal/testhost"
)

// This file receives the system calls that the shim has the kernel hold. See seccomp_unotify(2).

// UnitSettings are the lines that the [Service] section of a sandboxed unit needs for the shim.
const UnitSettings = "SystemCallFilter=seccomp\n"

// shimMark is in the environment of reaper, and of all that it starts.
const shimMark = "ORACLE_TAPPED=1"

// call is the kernel's struct seccomp_notif.
type call struct {
	id        uint64
	thread, _ uint32
	number    int32
	_         uint32
	_         uint64
	args      [6]uint64
}

// callReply is the kernel's struct seccomp_notif_resp.
type callReply struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// installShim moves reaper aside, and puts the shim in its place.
func (o *Oracle) installShim(ctx context.Context) error {
	if err := testhost.Build(ctx, "", "reaper/test/chaos/oracle/shim", filepath.Join(o.host.DiskPath(tapDir), "shim")); err != nil {
		return err
	}
	_, err := o.host.Run(ctx, "sh", "-ec", `mv /usr/bin/reaper "$0"; cp `+tapDir+`/shim /usr/bin/reaper`, tapDir+"/reaper")
	return err
}

// tapCalls serves every shim of the role, until the context ends.
func (o *Oracle) tapCalls(ctx context.Context, role Role) error {
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: o.host.DiskPath(role.socket("calls"))})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	go func() {
		for {
			shim, err := socket.AcceptUnix()
			if err != nil {
				return
			}
			if listener, err := receiveDescriptor(shim); err == nil { // Else the shim was killed.
				go o.serveCalls(ctx, role, listener)
			}
		}
	}()
	return nil
}

func receiveDescriptor(conn *net.UnixConn) (int, error) {
	defer func() { _ = conn.Close() }()
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := conn.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) != 1 {
		return 0, errors.Join(errors.New("no descriptor came"), err)
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return descriptors[0], nil
}

// serveCalls answers the calls of one reaper and its children, until the last of them has ended.
// A call that does harm, or cannot be judged, fails with EPERM.
func (o *Oracle) serveCalls(ctx context.Context, role Role, listener int) {
	var answers sync.WaitGroup
	defer func() { answers.Wait(); _ = unix.Close(listener) }()
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		}
		if ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		var c call
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&c))); errno != 0 {
			continue // The caller was interrupted.
		}
		answers.Go(func() {
			reply := callReply{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
			if err := o.judgeCall(ctx, role, c); err != nil {
				o.log.Printf("not passed on: system call %d: %v", c.number, err)
				reply = callReply{id: c.id, errno: -int32(unix.EPERM)}
			}
			// This fails only if the caller has been killed.
			_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&reply)))
		})
	}
}

func (o *Oracle) judgeCall(ctx context.Context, role Role, c call) error {
	switch c.number {
	case unix.SYS_KILL, unix.SYS_TKILL:
		return o.judgeSignalByNumber(ctx, role, c, int32(c.args[0]), unix.Signal(c.args[1]))
	case unix.SYS_TGKILL:
		return o.judgeSignalByNumber(ctx, role, c, int32(c.args[0]), unix.Signal(c.args[2]))
	case unix.SYS_PIDFD_SEND_SIGNAL:
		info, err := os.ReadFile(c.proc(fmt.Sprint("fdinfo/", int32(c.args[0]))))
		if err != nil {
			return err
		}
		_, pid, _ := strings.Cut(string(info), "\nPid:\t") // It is -1 once the process has gone.
		pid, _, _ = strings.Cut(pid, "\n")
		return o.judgeSignal(ctx, role, "/proc/"+pid, unix.Signal(c.args[1]))
	case unix.SYS_UMOUNT2:
		return o.judgeNamed(ctx, role, c, unix.AT_FDCWD, c.args[0])
	case unix.SYS_UNLINKAT:
		return o.judgeNamed(ctx, role, c, int32(c.args[0]), c.args[1])
	default:
		from, fromErr := c.path(int32(c.args[0]), c.args[1])
		to, toErr := c.path(int32(c.args[2]), c.args[3])
		if err := errors.Join(fromErr, toErr); err != nil {
			return err
		}
		return o.judgeRename(ctx, role, from, to)
	}
}

func (o *Oracle) judgeSignalByNumber(ctx context.Context, role Role, c call, pid int32, signal unix.Signal) error {
	if pid <= 0 {
		return o.refuse(fmt.Sprintf("%s: %s to the whole group %d", role, unix.SignalName(signal), pid))
	}
	return o.judgeSignal(ctx, role, c.proc(fmt.Sprint("root/proc/", pid)), signal)
}

// judgeNamed judges the deletion of the name at an address of the caller's memory.
func (o *Oracle) judgeNamed(ctx context.Context, role Role, c call, directory int32, address uint64) error {
	name, err := c.path(directory, address)
	if err != nil {
		return err
	}
	return o.judgeDeletion(ctx, role, name)
}

// path returns the host's own path for a name at an address of the caller's memory.
func (c call) path(directory int32, address uint64) (string, error) {
	name, err := c.text(address)
	if err != nil {
		return "", err
	}
	base := fmt.Sprint("fd/", directory)
	switch rest, byDescriptor := strings.CutPrefix(name, "/proc/self/fd/"); {
	case byDescriptor:
		number, below, _ := strings.Cut(rest, "/")
		base, name = "fd/"+number, below
	case path.IsAbs(name):
		base = "root"
	case directory == unix.AT_FDCWD:
		base = "cwd"
	}
	// The kernel names the directory as it really is, whichever links led there.
	start, err := os.Readlink(c.proc(base))
	return path.Join(strings.TrimSuffix(start, " (deleted)"), name), err
}

func (c call) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", c.thread, name) }

// text reads a string from the caller's memory.
func (c call) text(address uint64) (string, error) {
	memory, err := os.Open(c.proc("mem"))
	if err != nil {
		return "", err
	}
	defer func() { _ = memory.Close() }()
	buffer := make([]byte, unix.PathMax)
	length, err := memory.ReadAt(buffer, int64(address)) // It stops short at the end of a mapping.
	if text, _, whole := bytes.Cut(buffer[:length], []byte{0}); whole {
		return string(text), nil
	}
	return "", fmt.Errorf("read a path from thread %d: %w", c.thread, err)
}
