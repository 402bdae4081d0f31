#!/bin/sh
# Usage: check-package.sh PYTHON
# Runs the demo outside the checkout: installed from a wheel, and then from a git URL.
set -eu
umask 022
folder=$(mktemp -d)
chmod 755 "$folder"
trap '"$folder/env/bin/pgkeras" server stop || true; rm -rf "$folder"' EXIT
"$1" -m venv "$folder/env"
mkdir "$folder/source"
cp -r .gitignore LICENSE README.md pyproject.toml setup.py migrations plpython sql "$folder/source"
cd "$folder"
git -C source init --quiet
git -C source add --all
git -C source -c user.name=test -c user.email=test@localhost commit --quiet --message=test
env/bin/pip wheel --quiet --no-deps ./source

for origin in "$folder"/pgkeras-*.whl "git+file://$folder/source"; do
    env/bin/pip install --quiet "$origin"
    env/bin/pgkeras demo | grep test_accuracy:
    env/bin/pgkeras report churn 2>&1 | grep -F '[report]'
    env/bin/pgkeras server stop
    rm -rf env/pgkeras/cluster
    env/bin/pip uninstall --quiet --yes pgkeras
done
trap 'rm -rf "$folder"' EXIT
