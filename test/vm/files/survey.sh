# Lists everything in the guest that could be an allocation's, one "kind description" a line.
set -o pipefail
as() { sed "s/^/$1 /"; }

docker ps --all --no-trunc --format '{{.ID}} {{.Names}}' | as container
podman ps --all --external --no-trunc --format '{{.ID}} {{.Names}}' | as container
ps -e -ww -o pid=,cgroup:250=,args= | tr -s ' ' | as process
iptables-save | as rule
as mount </proc/1/mountinfo
find /opt/nomad/data/alloc -mindepth 1 -maxdepth 1 | as directory
# Neither directory is there before the first bridge network.
[ ! -d /run/cni/nomad ] || grep -r '' /run/cni/nomad | tr -d '\r' | as lease
[ ! -d /var/lib/cni/results ] || find /var/lib/cni/results -type f | as cache

# These two fail when a cgroup or a process ends under them, and still list the others.
find /sys/fs/cgroup -type d -printf 'cgroup %p\n' 2>/dev/null || true
find /proc/[0-9]*/fd -lname '/opt/nomad/data/alloc/*' -printf 'open %H %l\n' 2>/dev/null || true
