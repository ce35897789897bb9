#!/bin/sh
# Unpacks Debian's or Ubuntu's Prometheus programs into the folder $1. It needs no root, and installs nothing on the host.
set -eu
mkdir -p "$1"
work=$(mktemp -d "$1/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache/archives/partial
own="-o Dir::State::Lists=$work/lists -o Dir::Cache=$work/cache"

apt-get $own -qq update
apt-get $own -qq download prometheus prometheus-pushgateway
for package in *.deb; do dpkg-deb --extract "$package" root; done
if [ ! -x root/usr/bin/promtool ]; then # newer releases package it apart
	apt-get $own -qq download promtool
	dpkg-deb --extract promtool_*.deb root
fi
mv root/usr/bin/prom* "$1"
