# A fleet on one host. Run deploy/make-secrets.sh first; docs/operating/deploying.md has the rest.
name: verbfleet

x-broker: &broker
  VERBFLEET_BROKER_URL: redis://:${BROKER_PASSWORD:?run deploy/make-secrets.sh}@broker:6379/0

x-settings: &settings
  <<: *broker
  VERBFLEET_CACHE_URL: redis://:${CACHE_PASSWORD:?run deploy/make-secrets.sh}@cache:6379/0
  VERBFLEET_DATABASE_URL: postgresql://verbfleet:${POSTGRES_PASSWORD:?run deploy/make-secrets.sh}@postgres:5432/verbfleet
  VERBFLEET_BLOB_URL: /data/blobs
  VERBFLEET_HOME: /tmp/verbfleet
  VERBFLEET_WORK_DIR: /data/work
  VERBFLEET_SIGNING_KEY: /run/secrets/signing-key

x-container: &container
  build: {context: ., dockerfile: deploy/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-member: &member
  <<: *container
  environment: *settings
  volumes: ["blobs:/data/blobs", "work:/data/work"]
  secrets: [signing-key]
  depends_on:
    migrate: {condition: service_completed_successfully}
    broker: {condition: service_healthy}
    cache: {condition: service_started}

x-redis: &redis
  image: redis:7.4-alpine
  restart: unless-stopped
  healthcheck:
    test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
    interval: 5s

services:
  # Queues and results. It never evicts, and keeps its queues across a restart.
  broker:
    <<: *redis
    command: [redis-server, --requirepass, "${BROKER_PASSWORD}", --appendonly, "yes", --maxmemory-policy, noeviction]
    environment: {REDISCLI_AUTH: "${BROKER_PASSWORD}"}
    volumes: ["broker:/data"]
    ports: ["127.0.0.1:${BROKER_PORT:-6379}:6379"]

  # Cached steps. Losing them costs only time.
  cache:
    <<: *redis
    command: [redis-server, --requirepass, "${CACHE_PASSWORD}", --save, "", --maxmemory, "${CACHE_MEMORY:-1gb}",
              --maxmemory-policy, volatile-lru]
    environment: {REDISCLI_AUTH: "${CACHE_PASSWORD}"}

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: verbfleet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image's first, temporary server does not listen on.
      test: [CMD-SHELL, "pg_isready --host 127.0.0.1 --username verbfleet"]
      interval: 5s
      start_period: 30s

  # Also runs an operator's commands: docker compose run --rm migrate doctor
  migrate:
    <<: *member
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *member
    command: [worker, --concurrency, "${WORKER_CONCURRENCY:-2}"]
    deploy: {replicas: 2}
    stop_grace_period: 30s
    healthcheck:
      # A worker is named HOST-PID, and is listed while its heartbeat reaches the database.
      test: [CMD-SHELL, 'verbfleet status --json | grep -qF "\"$$(uname -n)-"']
      interval: 60s
      timeout: 30s
      start_period: 60s

  api:
    <<: *member
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:${API_PORT:-8000}:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 15s
      start_period: 30s

  flower:
    <<: *container
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *broker
      VERBFLEET_FLOWER_AUTH: operator:${FLOWER_PASSWORD:?run deploy/make-secrets.sh}
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    depends_on:
      broker: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]
      interval: 15s
      start_period: 30s

secrets:
  signing-key: {file: deploy/secrets/signing-key.pem}

volumes:
  blobs:
  broker:
  postgres:
  work:
