#!/bin/sh
# Unpacks the node's programs into the folder $1. Installs nothing on the host.
set -eu
target=$1
[ -d "$target" ] && exit 0
command -v apt-get >/dev/null || { echo "the one-node cluster takes its runtime from apt: use Debian or Ubuntu" >&2; exit 1; }

mkdir -p "$(dirname "$target")"
work=$(mktemp -d "$target.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache tools/bin

apt() { apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work/cache" -o APT::Sandbox::User=root "$@"; }
apt update
apt download containerd runc containernetworking-plugins docker-registry busybox-static
for package in *.deb; do dpkg -x "$package" unpacked; done
for program in containerd containerd-shim-runc-v2 runc docker-registry busybox; do
	cp "$(find unpacked -path "*bin/$program" -type f | head -n 1)" tools/bin/
done
for plugin in ptp host-local loopback; do cp "unpacked/usr/lib/cni/$plugin" tools/bin/; done

if command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$work/conda" --override-channels --channel conda-forge kubernetes-helm
	cp conda/bin/helm tools/bin/
elif command -v helm >/dev/null; then
	cp "$(command -v helm)" tools/bin/
else
	echo "put helm or micromamba on the PATH" >&2
	exit 1
fi
mv -T tools "$target"
