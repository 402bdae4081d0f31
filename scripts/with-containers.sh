#!/bin/sh
# Runs a command with Docker's engine, or where there is none with podman in its place.
set -eu
if docker info >/dev/null 2>&1; then
    exec "$@"
fi
folder=$(mktemp -d)
export CONTAINERS_CONF=$folder/containers.conf DOCKER_HOST=unix://$folder/socket
export CONTAINER_TOOL=podman
export BUILD_OPTIONS="--format docker --network host ${BUILD_OPTIONS:-}"
# podman's own limits may lie above the host's.
cat > "$CONTAINERS_CONF" <<CONF
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
CONF
podman system service --time 0 "$DOCKER_HOST" &
trap 'kill $!; rm -rf "$folder"' EXIT
"$@"
