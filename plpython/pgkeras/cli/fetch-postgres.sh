#!/bin/sh
# Usage: fetch-postgres.sh FOLDER PYTHON_VERSION
# Unpacks PostgreSQL with PL/Python into FOLDER, without root and without changing the system.
set -eu
umask 022
folder=$1
python_version=$2
[ ! -e "$folder/.fetched" ] || exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda || true)
origin=${PGKERAS_POSTGRES:-${conda:+conda}}

fail() {
    echo "pgkeras: $1" >&2
    exit 1
}

from_conda() {
    [ -n "$conda" ] || fail "PGKERAS_POSTGRES=conda needs micromamba, mamba or conda on PATH."
    echo "Fetching PostgreSQL from conda-forge"
    "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
        postgresql-plpython=18 pgvector "python=$python_version"
}

from_debian() {
    command -v apt-get >/dev/null || fail "found neither conda nor apt-get. Install micromamba."
    [ -x /usr/bin/python3 ] || fail "Debian's PL/Python needs /usr/bin/python3. Install python3."
    echo "Fetching PostgreSQL from Debian"
    cache=$folder/apt
    mkdir -p "$cache/lists/partial" "$cache/archives/partial"
    set -- -o "Dir::State::Lists=$cache/lists" -o "Dir::Cache=$cache" -o Debug::NoLocking=1
    apt-get -qq "$@" update
    major=$(apt-cache "$@" pkgnames postgresql-plpython3- | sed 's/.*-//' | sort -n | tail -n 1)
    [ -n "$major" ] || fail "apt knows no postgresql-plpython3 package. Install micromamba."
    # These four, and whichever of their dependencies the system lacks.
    apt-get -qq "$@" install --download-only --reinstall --no-install-recommends \
        "postgresql-$major" "postgresql-client-$major" "postgresql-plpython3-$major" python3-pip-whl
    for package in "$cache"/archives/*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -rf "$cache" "${folder:?}/bin"
    ln -s "usr/lib/postgresql/$major/bin" "$folder/bin"
}

rm -rf "$folder"
case ${origin:-debian} in
    conda) from_conda ;;
    debian) from_debian ;;
    *) fail "PGKERAS_POSTGRES must be conda or debian." ;;
esac
touch "$folder/.fetched"
