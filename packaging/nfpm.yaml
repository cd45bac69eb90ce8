# packaging/build runs nfpm on this, beside the tree that it has staged in root/.
name: reaper
arch: ${ARCH}
platform: linux
version: ${VERSION}
release: ${RELEASE}
section: admin
priority: optional
maintainer: ${MAINTAINER}
license: Apache-2.0
description: |
  Remove what Nomad left behind
  reaper runs on a Nomad client host. It removes the containers, processes, networks
  and secrets that neither the servers nor the client still want, and repairs the
  networks of live allocations. If told to, it also deletes dead allocations' directories.

contents:
  - {src: root/usr/bin/reaper, dst: /usr/bin/reaper}
  # In the deb the settings are no conffile, and postinstall makes them. dpkg would ask about an edited
  # one whenever the sample changed: an unattended upgrade fails there, and "yes" drops the operator's holds.
  - {src: root/etc/reaper/reaper.env, dst: /etc/reaper/reaper.env, type: config|noreplace, file_info: {mode: 0600}, packager: rpm}
  - {src: root/etc/reaper/reaper.env, dst: /etc/reaper/reaper.env, type: config|noreplace, file_info: {mode: 0600}, packager: apk}
  - {dst: /etc/reaper, type: dir}

  - {src: root/usr/lib/systemd/system/, dst: /usr/lib/systemd/system, packager: deb}
  - {src: root/usr/lib/systemd/system/, dst: /usr/lib/systemd/system, packager: rpm}
  - {src: root/etc/init.d/, dst: /etc/init.d, packager: apk}

  - {src: root/usr/share/reaper, dst: /usr/share/reaper, type: tree}
  - {src: root/usr/share/doc/reaper, dst: /usr/share/doc/reaper, type: tree}
  - {src: root/usr/share/man/man1/, dst: /usr/share/man/man1}

  - {src: root/usr/share/bash-completion/completions/reaper, dst: /usr/share/bash-completion/completions/reaper}
  - {src: root/usr/share/fish/vendor_completions.d/reaper.fish, dst: /usr/share/fish/vendor_completions.d/reaper.fish}
  - {src: root/usr/share/zsh/site-functions/_reaper, dst: /usr/share/zsh/vendor-completions/_reaper, packager: deb}
  - {src: root/usr/share/zsh/site-functions/_reaper, dst: /usr/share/zsh/site-functions/_reaper, packager: rpm}
  - {src: root/usr/share/zsh/site-functions/_reaper, dst: /usr/share/zsh/site-functions/_reaper, packager: apk}

apk:
  scripts:
    preupgrade: scripts/preinstall

overrides:
  deb:
    scripts:
      preinstall: scripts/preinstall
      postinstall: scripts/postinstall
      preremove: scripts/preremove
      postremove: scripts/postremove
  rpm:
    scripts:
      preinstall: scripts/preinstall
      postinstall: scripts/postinstall
      preremove: scripts/preremove
