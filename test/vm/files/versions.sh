# Prints what the guest runs.
. /etc/os-release
echo "system:  $PRETTY_NAME, $(systemd-detect-virt)"
echo "kernel:  $(uname -r)"
echo "cgroups: $(stat --file-system --format=%T /sys/fs/cgroup), $(grep -c ' cgroup ' /proc/mounts) v1 mounts"
echo "Docker:  $(docker version --format '{{.Server.Version}}')"
echo "Podman:  $(podman --version | cut -d ' ' -f 3)"
echo "systemd: $(systemctl show --property=Version --value)"
echo "Nomad:   $(nomad version | sed -n 's/^Nomad v//p')"
