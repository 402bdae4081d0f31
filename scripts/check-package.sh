#!/bin/sh
# Usage: check-package.sh PYTHON
# Runs the demo outside the checkout: installed from a wheel, and then from the last commit's URL.
set -eu
umask 022
checkout=$PWD
folder=$(mktemp -d)
chmod 755 "$folder"
trap '"$folder/env/bin/pgkeras" server stop || true; rm -rf "$folder"' EXIT
"$1" -m venv "$folder/env"
rm -rf build
"$1" -m pip wheel --quiet --no-deps --wheel-dir "$folder" .
cd "$folder"

for origin in "$folder"/pgkeras-*.whl "git+file://$checkout"; do
    env/bin/pip install --quiet "$origin"
    env/bin/pgkeras demo | grep test_accuracy:
    env/bin/pgkeras report churn 2>&1 | grep -F '[report]'
    env/bin/python -c 'import pgkeras.client' 2>&1 | grep -F '[client]'
    env/bin/pgkeras server stop
    rm -rf env/pgkeras/cluster
    env/bin/pip uninstall --quiet --yes pgkeras
done
trap 'rm -rf "$folder"' EXIT
