# Unpacks packages of Debian 14 or experimental, with the libraries that they need, into the directory $0.
# $1 is the suite to prefer, and the other arguments are the packages.
preferred=$1
shift
mkdir -p "$0/etc" "$0/apt/lists/partial" "$0/apt/archives/partial" "$0/apt/none"
cd "$0"
: >apt/status
for suite in forky experimental; do
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main"
done >apt/sources.list

private_apt() {
	apt-get -o Dir::State::lists="$PWD/apt/lists" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt" \
		-o Dir::Etc::sourcelist="$PWD/apt/sources.list" -o Dir::Etc::sourceparts="$PWD/apt/none" -o Acquire::Languages=none "$@"
}
private_apt update --error-on=any
private_apt install --yes --download-only --no-install-recommends --target-release "$preferred" "$@"

# The other dependencies, systemd among them, stay the machine's.
for package in "$@" 'lib*' zlib1g; do
	for deb in apt/archives/${package%%[=/]*}_*.deb; do
		[ ! -e "$deb" ] || dpkg-deb --extract "$deb" files
	done
done
mv files/usr usr
rm -r apt files usr/share/doc usr/share/man
