#!/bin/sh
# Installs, with the system's package manager, whatever "make test" needs and
# this machine lacks. It does nothing when everything is there.
set -eu

have() { command -v "$1" >/dev/null 2>&1; }

fail() {
	echo "$*" >&2
	exit 1
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		fail "There is no sudo here. Run this as root, then try again: $*"
	fi
}

# install_package WHAT APT DNF APK BREW, with each manager's package names.
# shellcheck disable=SC2086 # an argument may name several packages
install_package() {
	if have apt-get; then
		echo "$1 is missing: installing $2 with apt-get."
		# One broken source fails the update, though the others may serve.
		as_root apt-get update -qq || echo "apt-get update failed; trying the lists at hand." >&2
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $2
	elif have dnf; then
		echo "$1 is missing: installing $3 with dnf."
		as_root dnf install -y $3
	elif have apk; then
		echo "$1 is missing: installing $4 with apk."
		as_root apk add $4
	elif have brew; then
		echo "$1 is missing: installing $5 with brew."
		brew install $5
	else
		fail "$1 is missing, and so are apt-get, dnf, apk and brew. Install it, then try again."
	fi
}

if [ -n "${LARDER_REDIS_SERVER:-}" ]; then
	have "$LARDER_REDIS_SERVER" || fail "LARDER_REDIS_SERVER names $LARDER_REDIS_SERVER, which is not a program."
elif ! have redis-server; then
	install_package redis-server redis-server redis redis redis
	have redis-server || fail "redis-server is still not on PATH. Set LARDER_REDIS_SERVER to the server's binary."
fi

# Debian keeps the server's programs off PATH.
have_postgres() { have initdb || ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; }

if ! have_postgres; then
	install_package PostgreSQL postgresql postgresql-server postgresql postgresql
	have_postgres || fail "PostgreSQL's initdb is still not on PATH. Add the directory that holds it."
fi

if ! have prometheus; then
	install_package Prometheus prometheus golang-github-prometheus prometheus prometheus
	have prometheus || fail "prometheus is still not on PATH. Add the directory that holds it."
fi

# Some releases of Debian and Ubuntu package it apart.
if ! have promtool; then
	install_package promtool promtool golang-github-prometheus prometheus prometheus
	have promtool || fail "promtool is still not on PATH. It comes with Prometheus."
fi

# Larder has no C in it, but Go's race detector needs a compiler on Linux.
if [ "$(uname -s)" = Linux ] && ! have "$("${GO:-go}" env CC | cut -d' ' -f1)"; then
	install_package "A C compiler, for the race detector," "gcc libc6-dev" gcc "gcc musl-dev" gcc
fi
