package host_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
	"golang.org/x/sys/unix"

	"reaper/internal/testhost"
)

func pathEnded(outcome string) decision { return decision{"repair", "lost-path", outcome} }

// ownNamespaceWeb is a Web job with no Docker task, so that Nomad makes its namespace itself.
func ownNamespaceWeb(id, mode string, port int) *api.Job {
	const serve = `cd $NOMAD_TASK_DIR; echo $NOMAD_ALLOC_ID >index.html; exec httpd -f`
	job := testhost.Bridged(testhost.Job(id, testhost.ProcessTask("web", testhost.RawExec, serve)), port)
	job.TaskGroups[0].Networks[0].Mode = mode
	return job
}

// writeNetwork defines a CNI network, which the agent knows once it has restarted.
func (h *host) writeNetwork(name string, plugins ...string) {
	h.t.Helper()
	h.write("/opt/cni/config/"+name+".conflist", fmt.Sprintf(`{"cniVersion": "0.4.0", "name": %q, "plugins": [%s]}`, name, strings.Join(plugins, ",")))
}

// cacheEntry reads the fields of an allocation's entry in the CNI cache.
func (h *host) cacheEntry(a portAlloc) (fields map[string]json.RawMessage) {
	h.t.Helper()
	h.must(json.Unmarshal([]byte(h.run("cat", a.made.Cache[0])), &fields))
	return fields
}

// inside calls open in the allocation's network namespace. The sockets that it opens stay there.
func (h *host) inside(a portAlloc, open func() error) {
	h.t.Helper()
	var path string
	h.must(json.Unmarshal(h.cacheEntry(a)["netns"], &path))
	h.must(h.InNamespace(path, open))
}

// pluginRules lists the rules of Nomad and its plugins in every back end, whatever their order.
func (h *host) pluginRules() []string {
	h.t.Helper()
	listed := h.shell(`iptables-save | sed 's/^/4 /'; ip6tables-save | sed 's/^/6 /'
		nft list tables | while read _ family name; do case $name in cni_*) nft list table $family $name | sed 's/^/nft /'; esac; done`)
	ours := regexp.MustCompile(`^[46] -A .*(CNI|NOMAD)|^nft \t\t`)
	rules := slices.DeleteFunc(strings.Split(listed, "\n"), func(line string) bool { return !ours.MatchString(line) })
	slices.Sort(rules)
	return rules
}

func (h *host) expectPluginRules(want []string) {
	h.t.Helper()
	if diff := cmp.Diff(want, h.pluginRules()); diff != "" {
		h.t.Errorf("the rules (-want +got):\n%s", diff)
	}
}

// echoAtNeighbour starts a TCP service on another machine, and returns its address.
func (h *host) echoAtNeighbour(address string) string {
	h.t.Helper()
	var listener net.Listener
	h.must(h.AtNeighbour(func() (err error) {
		// A packet that arrives while there is no NAT at all ends its connection, whatever comes afterwards.
		listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(h.ctx, "tcp", net.JoinHostPort(address, "0"))
		return err
	}))
	h.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
	return listener.Addr().String()
}

// callOut connects from the allocation to another machine, which can answer only a masqueraded call.
func (h *host) callOut(a portAlloc, address string) (conn net.Conn) {
	h.t.Helper()
	h.inside(a, func() (err error) {
		conn, err = (&net.Dialer{Timeout: 20 * time.Second, KeepAlive: -1}).Dial("tcp", address)
		return err
	})
	h.t.Cleanup(func() { _ = conn.Close() })
	h.expectEcho(conn)
	return conn
}

// beginCall sends a SYN from the allocation, which the kernel repeats. It returns a check that the call has been answered.
func (h *host) beginCall(a portAlloc, address string) (answered func() error) {
	h.t.Helper()
	var fd int
	to := netip.MustParseAddrPort(address)
	h.inside(a, func() (err error) {
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return err
	})
	h.t.Cleanup(func() { _ = unix.Close(fd) })
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}); !errors.Is(err, unix.EINPROGRESS) {
		h.t.Fatal("the call is not under way:", err)
	}
	return func() error {
		_, err := unix.Getpeername(fd)
		return err
	}
}

func (h *host) expectEcho(conn net.Conn) {
	h.t.Helper()
	h.must(conn.SetDeadline(time.Now().Add(20 * time.Second)))
	_, sent := conn.Write([]byte("x"))
	_, received := conn.Read(make([]byte, 1))
	h.must(errors.Join(sent, received))
}

// listenUDP opens a UDP port wherever at runs its function, until the step ends.
func (h *host) listenUDP(at func(func() error), address string) (conn net.PacketConn) {
	h.t.Helper()
	at(func() (err error) {
		conn, err = net.ListenPacket("udp4", address)
		return err
	})
	h.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (h *host) atNeighbour(open func() error) { h.t.Helper(); h.must(h.AtNeighbour(open)) }

func (h *host) within(a portAlloc) func(func() error) {
	return func(open func() error) { h.inside(a, open) }
}

// stream sends from one socket, and never pauses for long enough that the kernel forgets the flow.
func (h *host) stream(from net.PacketConn, address string, port int) {
	h.t.Helper()
	send := func() error {
		_, err := from.WriteTo([]byte("x"), &net.UDPAddr{IP: net.ParseIP(address), Port: port})
		return err
	}
	h.must(send())
	go func() {
		for !errors.Is(send(), net.ErrClosed) {
			time.Sleep(10 * time.Millisecond)
		}
	}()
}

// awaitDatagram waits until one comes from the address.
func (h *host) awaitDatagram(conn net.PacketConn, from string) {
	h.t.Helper()
	h.must(conn.SetReadDeadline(time.Now().Add(20 * time.Second)))
	for {
		_, sender, err := conn.ReadFrom(make([]byte, 1))
		h.must(err)
		if strings.HasPrefix(sender.String(), from+":") {
			return
		}
	}
}

// brokenPath returns the allocation's path-broken finding.
func (r *report) brokenPath(alloc string) finding {
	r.t.Helper()
	i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Code == "path-broken" && f.AllocID == alloc })
	if i < 0 {
		r.t.Fatalf("no finding path-broken for %s among %+v", alloc, r.Findings)
	}
	return r.Findings[i]
}

func (h *host) expectAnswers(allocs ...portAlloc) {
	h.t.Helper()
	for _, a := range allocs {
		h.expectServing(a.port, a.id)
	}
}

// mend repairs the allocations with one sweep, after which they must answer and nothing be found.
func (h *host) mend(allocs ...portAlloc) {
	h.t.Helper()
	r := h.repair(complete)
	r.expectRepair(pathEnded("repaired"), portAllocIDs(allocs)...)
	if len(r.Findings) > 0 {
		h.t.Errorf("after the repair: %+v", r.Findings)
	}
	h.expectAnswers(allocs...)
	h.repair(complete, "--dry-run").expectSound()
}
