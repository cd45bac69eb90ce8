package host

import (
	"bufio"
	"os"
	"slices"
	"strconv"
	"strings"

	"reaper/internal/inventory"
)

// listeningPorts lists the TCP ports on which the members listen, in their own network namespace.
func listeningPorts(members []inventory.Member) ([]int, error) {
	var ports []int
	byNamespace := map[uint64]map[string]int{}
	for _, member := range members {
		namespace, err := namespaceOf(member.PID, "net")
		if err == nil {
			if byNamespace[namespace] == nil {
				byNamespace[namespace] = listeners(member.PID)
			}
			err = eachOpenFile(member.PID, func(_, name string) bool {
				if port, ok := byNamespace[namespace][name]; ok {
					ports = append(ports, port)
				}
				return true
			})
		}
		if err := unlessEnded(member.PID, err); err != nil {
			return nil, err
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

// listeners maps the listening sockets in a process's network namespace to their ports. The kernel
// lists them first, so the host's connections, however many, are not read.
func listeners(pid int) map[string]int {
	const local, state, inode, listening = 1, 3, 9, "0A"
	ports := map[string]int{}
	for _, name := range []string{"net/tcp", "net/tcp6"} {
		table, err := os.Open(procPath(pid, name))
		if err != nil {
			continue // The process has ended, or the host has no IPv6.
		}
		lines := bufio.NewScanner(table)
		lines.Scan() // The heading.
		for lines.Scan() {
			f := strings.Fields(lines.Text())
			if len(f) <= inode || f[state] != listening {
				break
			}
			_, hex, _ := strings.Cut(f[local], ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
				ports["socket:["+f[inode]+"]"] = int(port)
			}
		}
		_ = table.Close()
	}
	return ports
}
