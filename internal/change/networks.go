package change

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-iptables/iptables"

	"reaper/internal/cni"
)

// networkTimeout bounds one release, repair or undoing.
const networkTimeout = 20 * time.Second

var errAttachedAfresh = errors.New("the allocation has been attached afresh since it was judged")

// Networks changes allocations' networks, through libcni and the agent's own plugins wherever
// those can do it. It serves one pass, and its methods may be called side by side.
type Networks struct {
	Cache *cni.Cache
	// ScratchDir is a private directory for the plugins' runs.
	ScratchDir string

	mu        sync.Mutex
	addresses map[string]*sync.Mutex

	// shared is held while something that all attachments share is changed.
	shared   sync.Mutex
	iptables [2]*iptables.IPTables
	// nomadsRules has the subnets for which this pass has put Nomad's accept rule back.
	nomadsRules []netip.Prefix
	paths       mendedPaths
	// firstRuns guards hasRun, which says for which configurations a plugin has run.
	firstRuns sync.Mutex
	hasRun    map[string]bool
	// mended has a cni.Note for the file of each entry whose repair has begun. A repair that leaves
	// the interface alone has no other: what a kill leaves of it, the next pass finds by itself.
	mended sync.Map
}

func (w *Networks) lockAddresses(addresses []string) (unlock func()) {
	key := strings.Join(addresses, " ")
	w.mu.Lock()
	if w.addresses == nil {
		w.addresses = map[string]*sync.Mutex{}
	}
	if w.addresses[key] == nil {
		w.addresses[key] = new(sync.Mutex)
	}
	lock := w.addresses[key]
	w.mu.Unlock()
	lock.Lock()
	return lock.Unlock
}

// unlinkOnHost removes files in the host's mount namespace. One that is not there is success.
func unlinkOnHost(paths ...string) error {
	return inHostMounts(func() error {
		for _, path := range paths {
			if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		return nil
	})
}
