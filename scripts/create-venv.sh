#!/bin/sh
# Usage: create-venv.sh FOLDER
# Fetches PostgreSQL into FOLDER and makes FOLDER a virtual environment on the server's own Python.
set -eu
umask 022
venv=$1

others_can_reach() {
    [ "$1" = / ] || { [ -n "$(find "$1" -maxdepth 0 -perm -o+x)" ] && others_can_reach "$(dirname "$1")"; }
}

mkdir -p "$(dirname "$venv")"
parent=$(cd "$(dirname "$venv")" && pwd -P)
if [ "$(id -u)" = 0 ] && [ ! -e "$venv" ] && ! others_can_reach "$parent"; then
    # Root's server runs under another account, which cannot enter a folder such as root's home.
    mkdir -p /var/lib/pgkeras
    ln -sfn "$(mktemp -d /var/lib/pgkeras/venv.XXXXXX)" "$venv"
    chmod 755 "$venv/"
fi
mkdir -p "$venv"
venv=$(cd "$venv" && pwd -P)
postgres=$venv/pgkeras/postgres

sh plpython/pgkeras/cli/fetch-postgres.sh "$postgres" 3.13
if [ -x "$postgres/bin/python3" ]; then
    "$postgres/bin/python3" -m venv "$venv"
else
    # Debian's Python may lack ensurepip, so pip installs itself from Debian's wheel.
    /usr/bin/python3 -m venv --without-pip "$venv"
    wheel=$(echo "$postgres"/usr/share/python-wheels/pip-*.whl)
    "$venv/bin/python" "$wheel/pip" install --quiet --no-index "$wheel"
fi
