package host

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"
)

// nomadName is how the name of each of Nomad's processes starts.
const nomadName = "nomad"

func readNamedNomad(pid int) (bool, error) {
	name, err := readProc(pid, "comm")
	return bytes.HasPrefix(name, []byte(nomadName)), err
}

// nameCache remembers which processes are named like Nomad. Reading 2,000 names takes 12 ms, and a
// sweep needs them twice. The zero value is ready.
type nameCache struct{ known map[listed]bool }

// nomads lists the processes that are named like Nomad. Unless afresh, it reads the names of new
// processes only. That finds every helper, which has the agent's name from its first moment, but
// not an agent that a script has become since.
func (c *nameCache) nomads(afresh bool) (pids []int, err error) {
	all, err := listProcesses()
	if err != nil {
		return nil, err
	}
	named, err := onEveryCore(all, func(l listed) (bool, error) {
		// The kernel lists inode 1 when it could not make one.
		if named, seen := c.known[l]; seen && !afresh && l.inode > 1 {
			return named, nil
		}
		named, err := readNamedNomad(l.pid)
		return named, unlessEnded(l.pid, err)
	})
	if err != nil {
		return nil, err
	}
	c.known = make(map[listed]bool, len(all))
	for i, l := range all {
		if c.known[l] = named[i]; named[i] {
			pids = append(pids, l.pid)
		}
	}
	return pids, nil
}

// listed is a process as the listing of /proc shows it. The kernel gives the entry another inode
// when it gives the number to another process.
type listed struct {
	pid   int
	inode uint64
}

// listProcesses reads /proc with getdents, since no library's listing has the inodes.
func listProcesses() (processes []listed, err error) {
	fd, err := unix.Open("/proc", dirFlags, 0)
	defer closeFD(fd)
	var buffer [8192]byte
	for n := 1; n > 0 && err == nil; {
		n, err = unix.Getdents(fd, buffer[:])
		// A linux_dirent64 has the inode at 0, its own length at 16, and the name at 19.
		for rest := buffer[:max(n, 0)]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[16:]):] {
			name, _, _ := bytes.Cut(rest[19:], []byte{0})
			if pid, err := strconv.Atoi(string(name)); err == nil {
				processes = append(processes, listed{pid, binary.NativeEndian.Uint64(rest)})
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	return processes, nil
}
