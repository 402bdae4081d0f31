#!/bin/sh
# Runs a command in a network namespace that has only loopback, since Ray listens on every interface.
set -eu
as_user=$([ "$(id -u)" = 0 ] || echo --map-current-user --keep-caps)
PATH=$PATH:/usr/sbin:/sbin
exec unshare --net $as_user sh -c 'ip link set lo up && exec "$@"' sh "$@"
