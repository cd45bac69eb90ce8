# Starts Nomad and the neighbour in a new guest, and gives both engines the image named in $1.
systemctl daemon-reload
systemctl --quiet enable --now neighbour podman.socket nomad-server

cd "$(mktemp -d)"
mkdir -p image/bin
cp /usr/bin/busybox image/bin
for applet in httpd mkdir sh sleep; do
	ln -s busybox "image/bin/$applet"
done
tar -C image -cf image.tar .
for engine in docker podman; do
	# The default command is what a pause container runs.
	"$engine" import --change 'CMD ["/bin/sh", "-c", "trap exit TERM INT; sleep 999999 & wait"]' image.tar "$1"
done

systemctl --quiet enable --now nomad
