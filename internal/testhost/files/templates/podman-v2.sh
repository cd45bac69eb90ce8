#!/bin/sh
# Podman 6 refuses cgroup v1, so it alone is shown the v2 hierarchy of the hybrid layout. That has no controllers.
# Its other mounts must reach the host's namespace, so it may not make its storage a private mount.
export STORAGE_DRIVER=overlay STORAGE_OPTS=overlay.skip_mount_home=true
exec unshare --mount --propagation unchanged sh -ec \
	'mount --make-rprivate /sys/fs/cgroup; mount --bind /sys/fs/cgroup/unified /sys/fs/cgroup; exec "$0" "$@"' {{.PodmanProgram}} "$@"
