#!/bin/sh
# Runs a PostgreSQL of its own on the loopback port $1, until standard input ends. Once it is up,
# prints its folder, where `ours.crt` has signed its certificate and `theirs.crt` has not.
set -eu
PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
folder=$(mktemp -d)
cd "$folder"
trap 'pg_ctl stop -s -D data -m immediate || true; cd /; rm -rf "$folder"' EXIT
trap 'exit 1' INT TERM

certify() {
    name=$1
    shift
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$name" \
        -keyout "$name.key" -out "$name.crt" "$@" 2>>openssl.log
}
certify ours
certify theirs
certify server -CA ours.crt -CAkey ours.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost

echo hunter2 >password
# SCRAM is too slow in a debug build for dozens of connections at once.
initdb -D data -U owner --pwfile password -A md5 -E UTF8 --no-locale --no-sync >initdb.log
cat >>data/postgresql.conf <<END
listen_addresses = '127.0.0.1'
port = $1
unix_socket_directories = ''
max_connections = 300
fsync = off
autovacuum = off
ssl = on
ssl_cert_file = '$folder/server.crt'
ssl_key_file = '$folder/server.key'
END
pg_ctl start -s -D data -l server.log -t 120 </dev/null >&2
echo "$folder"
cat >/dev/null
