package host_test

import (
	"strings"

	"reaper/internal/testhost"
)

// podmanRunsJobs reports whether Nomad's driver can start tasks on this host's Podman.
func (h *host) podmanRunsJobs() bool {
	opts := h.Options()
	// Later versions ignore a memory limit that a user cannot set; Podman 3 fails the task.
	if opts.Rootless && strings.HasPrefix(opts.Podman, "3.") {
		return false
	}
	return opts.Podman == testhost.PodmanForJobs() && testhost.CheckPodmanDriver() == nil
}

// startOrPlantOnPodman returns an allocation with one running Podman task, "main". Where the driver
// cannot start one, the container is planted, so that reaper still meets that version of Podman.
func (h *host) startOrPlantOnPodman(jobID string) string {
	h.t.Helper()
	if h.podmanRunsJobs() {
		return h.start(idle(jobID, podman))[0]
	}
	seed := testhost.Seed{Engine: podman, Task: "main", State: "running"}
	if h.Options().Rootless {
		seed.Engine = testhost.RootlessPodman
	}
	return allocOf(h.plant(seed))
}

// settlePodman waits for the replacement of a startOrPlantOnPodman allocation, if there is to be one.
func (h *host) settlePodman(jobID string) {
	h.t.Helper()
	if h.podmanRunsJobs() {
		h.running(jobID)
	}
}
