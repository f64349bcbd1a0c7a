#!/bin/sh
# Adds a random value to the given .env file for each secret that it lacks.
set -eu
umask 077
touch "$1"
for name in DB_PASSWORD DB_READER_PASSWORD DB_ADMIN_PASSWORD MONGO_PASSWORD MONGO_ADMIN_PASSWORD \
    BROKER_PASSWORD BROKER_DEVICE_PASSWORD BROKER_READER_PASSWORD CONSOLE_TOKEN INTAKE_TOKEN; do
    grep -q "^$name=" "$1" || printf '\n%s=%s' "$name" "$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')" >>"$1"
done
[ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
chmod 600 "$1"
