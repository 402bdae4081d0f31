#!/bin/sh
# Creates the database at the first start, and then becomes the server.
set -eu
volume=$(dirname "$PGDATA")

if [ "$1" = postgres ] && [ ! -d "$PGDATA" ]; then
    password=${POSTGRES_PASSWORD:-$(cat "${POSTGRES_PASSWORD_FILE:-/dev/null}")}
    if [ -z "$password" ]; then
        echo "Set POSTGRES_PASSWORD or POSTGRES_PASSWORD_FILE. There is no default." >&2
        exit 1
    fi
    draft=$volume/draft  # so that a start which fails leaves no half-made database
    rm -rf "$draft"
    printf '%s\n' "$password" |
        initdb -D "$draft" --auth-local=peer --auth-host=scram-sha-256 --pwfile=/dev/stdin
    echo 'host all all all scram-sha-256' >> "$draft/pg_hba.conf"
    pg_ctl start -D "$draft" -o "-c listen_addresses=''"
    createdb -- "$POSTGRES_DB"
    PGDATABASE=$POSTGRES_DB psql -v ON_ERROR_STOP=1 -v backend="$PGKERAS_BACKEND" <<'SQL'
CREATE SCHEMA madlib;
CREATE EXTENSION pgkeras_madlib SCHEMA madlib CASCADE;
SELECT keras.configure('backend', :'backend');
SQL
    pg_ctl stop -D "$draft"
    mv "$draft" "$PGDATA"
fi
unset POSTGRES_PASSWORD
exec "$@"
