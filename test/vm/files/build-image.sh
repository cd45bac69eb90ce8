# Builds the guest's disk, kernel, initrd and SSH key in the current directory.
# The cache is keyed by this text, so a change to it builds a new image.
set -eu

for conda in micromamba mamba conda ''; do
	command -v "$conda" >/dev/null && break
done
if [ -z "$conda" ]; then
	echo "Nomad comes from conda-forge: put micromamba, mamba or conda on root's PATH" >&2
	exit 1
fi
"$conda" create --yes --quiet --prefix "$PWD/conda" --override-channels --channel conda-forge \
	nomad=1.11.3 nomad-driver-podman=0.5.2 cni-plugins=1.3.0

mmdebstrap --variant=apt \
	--include=linux-image-cloud-amd64,initramfs-tools,kmod,udev,systemd-sysv,dbus,apparmor,openssh-server \
	--include=docker.io,docker-cli,podman,crun,catatonit,netavark \
	--include=iptables,nftables,iproute2,procps,curl,busybox-static \
	trixie root

install -D -t root/usr/local/bin conda/bin/nomad
install -D -t root/opt/nomad/plugins conda/bin/nomad-driver-podman
install -D -t root/opt/cni/bin conda/lib/cni/*

# The address is the one that QEMU forwards a port to. There is no gateway and no name server.
cat >root/etc/systemd/network/uplink.network <<END
[Match]
Driver=virtio_net
[Network]
Address=10.0.2.15/24
LinkLocalAddressing=no
IPv6AcceptRA=no
END
echo guest >root/etc/hostname
echo '127.0.0.1 localhost guest' >root/etc/hosts
echo 'nameserver 127.0.0.1' >root/etc/resolv.conf
ln -s /usr/lib/systemd/system/systemd-networkd.service root/etc/systemd/system/multi-user.target.wants/
for unit in systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer podman-auto-update.timer; do
	ln -s /dev/null "root/etc/systemd/system/$unit"
done

ssh-keygen -q -t ed25519 -N '' -C '' -f key
install -D -m 0600 key.pub root/root/.ssh/authorized_keys

cp root/boot/vmlinuz-* kernel
cp root/boot/initrd.img-* initrd
mke2fs -q -t ext4 -d root disk 8G
rm -rf --one-file-system root conda key.pub
