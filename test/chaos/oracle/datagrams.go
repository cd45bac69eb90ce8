package oracle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"reaper/internal/testhost"
)

// This file is a UDP sender that never changes its port or falls silent, so that the kernel never forgets
// where its datagrams went. They reach a replacement only if someone deletes that flow.

const senderPort = 5353

// SendDatagrams has the neighbour send to each of the ports until the context ends. From then on a
// wanted allocation must get these too.
func (o *Oracle) SendDatagrams(ctx context.Context, ports []int) {
	o.sending.Store(true)
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		_ = o.host.AtNeighbour(func() error { // The host is often down.
			conn, err := net.ListenUDP("udp4", &net.UDPAddr{Port: senderPort})
			if err != nil {
				return err
			}
			for _, port := range ports {
				_, _ = conn.WriteToUDP([]byte("x"), &net.UDPAddr{IP: net.ParseIP(testhost.HostAddress), Port: port})
			}
			return conn.Close()
		})
	}
}

// callOverUDP listens in the network namespace of the allocation's listener, until a datagram comes.
func (o *Oracle) callOverUDP(ctx context.Context, allocID string, port int) error {
	if !o.sending.Load() {
		return nil
	}
	const find = `grep -lszx "NOMAD_ALLOC_ID=$0" /proc/[0-9]*/environ | xargs -r grep -lszx "NOMAD_TASK_NAME=$1" | sed -n '1s|environ|ns/net|p'`
	namespace, err := o.host.Run(ctx, "sh", "-c", find, allocID, Listener(port))
	if err != nil {
		return err
	}
	var conn *net.UDPConn
	err = o.host.InNamespace(namespace, func() (err error) {
		conn, err = net.ListenUDP("udp4", &net.UDPAddr{Port: port})
		return err
	})
	if err == nil {
		deadline := conn.SetReadDeadline(time.Now().Add(2 * time.Second))
		_, _, err = conn.ReadFrom(make([]byte, 1))
		err = errors.Join(deadline, err, conn.Close())
	}
	if err != nil {
		return fmt.Errorf("over UDP: %w", err)
	}
	return nil
}
