// Package netns makes network namespaces that have no name, and so end with their last user.
package netns

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// Namespace is a network namespace that starts out with loopback alone.
type Namespace struct{ file *os.File }

// New makes a namespace and brings its loopback interface up.
func New() (*Namespace, error) {
	var ns Namespace
	err := onThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		if err := raiseLoopback(); err != nil {
			return err
		}
		ns.file, err = os.Open(threadNamespace)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("create a network namespace: %w", err)
	}
	return &ns, nil
}

// Open refers to a namespace that exists.
func Open(path string) (*Namespace, error) {
	file, err := os.Open(path)
	return &Namespace{file}, err
}

// Path names the namespace to other programs.
func (ns *Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

// Close gives up this reference to the namespace.
func (ns *Namespace) Close() error { return ns.file.Close() }

// Do calls work on a thread inside the namespace. The sockets it opens and the processes it starts
// stay there; goroutines it starts do not.
func (ns *Namespace) Do(work func() error) error {
	return onThread(func() error { return enter(ns.file) }, work)
}

// Dial connects from inside the namespace. The address must be numeric: a name would be resolved
// and dialled on other threads, which are outside.
func (ns *Namespace) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = ns.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", address)
		return err
	})
	return conn, err
}

// Listen listens on a numeric address inside the namespace.
func (ns *Namespace) Listen(address string) (listener net.Listener, err error) {
	err = ns.Do(func() error {
		listener, err = net.Listen("tcp4", address)
		return err
	})
	return listener, err
}

func onThread(move, work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNamespace)
		if err != nil {
			done <- err
			return
		}
		if err = move(); err == nil {
			err = work()
		}
		// A thread that cannot go home stays locked, and the runtime discards it.
		if enter(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, home.Close())
	}()
	return <-done
}

func enter(file *os.File) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var entered error
	err = raw.Control(func(fd uintptr) { entered = unix.Setns(int(fd), unix.CLONE_NEWNET) })
	return errors.Join(err, entered)
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(socket) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
