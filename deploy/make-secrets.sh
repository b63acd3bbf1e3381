#!/bin/sh
# Writes what docker-compose.yml needs into the current folder: .env with random passwords, and the key
# that signs receipts. Whatever exists already is kept.
set -eu
umask 077

touch .env
chmod 600 .env
for name in BROKER_PASSWORD CACHE_PASSWORD POSTGRES_PASSWORD FLOWER_PASSWORD; do
    if ! grep -q "^$name=" .env; then
        password=$(openssl rand -hex 24)
        [ -z "$(tail -c 1 .env)" ] || echo >> .env
        echo "$name=$password" >> .env
    fi
done

mkdir -p deploy/secrets
echo '*' > deploy/secrets/.gitignore
key=deploy/secrets/signing-key.pem
if [ ! -f "$key" ]; then
    openssl genpkey -algorithm ed25519 -out "$key"
    # Compose mounts the file as it is, for a user of another id. On the host, its folder keeps it private.
    chmod 644 "$key"
fi
echo "Passwords are in .env, and the signing key is $key."
