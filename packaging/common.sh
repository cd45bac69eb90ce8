# shellcheck shell=sh
# What build and install share: the version, the compiler's flags, and the layout of the files.
# Source it from the root of the repository.

umask 022
VERSION=${VERSION:-$(sed -n 's/^var version = "\(.*\)"$/\1/p' internal/cli/version.go)}
VERSION=${VERSION#v}
# The man pages and the packages carry the commit's date, not the build's.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH CGO_ENABLED=0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# compile ARCH builds $work/reaper-linux-ARCH, once.
compile() {
	[ -e "$work/reaper-linux-$1" ] ||
		GOOS=linux GOARCH=$1 go build -trimpath -buildvcs=false \
			-ldflags "-s -w -X reaper/internal/cli.version=$VERSION" -o "$work/reaper-linux-$1" ./cmd/reaper
}

# stage lays out, below $work/root, every installed file but the program.
stage() {
	root=$work/root share=$work/root/usr/share
	install -D -m 0600 contrib/systemd/reaper.env "$root/etc/reaper/reaper.env"
	install -D -m 0755 -t "$root/etc/init.d" contrib/openrc/*
	install -D -m 0644 -t "$root/usr/lib/systemd/system" contrib/systemd/*.service contrib/systemd/*.timer
	# Out of systemd's sight: an operator who prefers the drop-in to reaper-prestart.service copies it.
	install -D -m 0644 -t "$share/reaper/nomad.service.d" contrib/systemd/nomad.service.d/reaper.conf
	install -D -m 0644 -t "$share/reaper/nomad" contrib/nomad/*
	install -D -m 0644 -t "$share/reaper/prometheus" contrib/prometheus/*
	install -D -m 0644 -t "$share/reaper" contrib/systemd/reaper.env packaging/reaper.openvex.json
	install -D -m 0644 -t "$share/doc/reaper" LICENSE CHANGELOG.md docs/*.md

	go run -trimpath ./internal/manual/man "$share/man/man1"
	gzip -9n "$share"/man/man1/*

	mkdir -p "$share/bash-completion/completions" "$share/zsh/site-functions" "$share/fish/vendor_completions.d"
	complete_for bash >"$share/bash-completion/completions/reaper"
	complete_for zsh >"$share/zsh/site-functions/_reaper"
	complete_for fish >"$share/fish/vendor_completions.d/reaper.fish"
}

complete_for() {
	compile "$(go env GOHOSTARCH)"
	"$work/reaper-linux-$(go env GOHOSTARCH)" completion "$1"
}
