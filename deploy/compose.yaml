# export POSTGRES_PASSWORD=...
# docker compose run --rm first-token    # once: the API does not listen until a token exists
# docker compose up -d
name: onnxgate

x-onnxgate: &onnxgate
  image: onnxgate:0.2.0
  pull_policy: never
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 35s # more than ONNXGATE_DRAIN_SECONDS
  environment: &settings
    ONNXGATE_DATABASE_URL: postgresql://onnxgate@postgres:5432/onnxgate
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    ONNXGATE_BROKER_URL: redis://redis:6379/0
    ONNXGATE_STORAGE_URL: /files
    ONNXGATE_PUBLIC_URL: ${ONNXGATE_PUBLIC_URL:-http://127.0.0.1:8420}
    ONNXGATE_DRAIN_SECONDS: "25"
    ONNXGATE_JOB_MEMORY_BYTES: 6GiB
  tmpfs: [/tmp]
  volumes:
    - files:/files
    - /data # each container's own scratch space
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: onnxgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, onnxgate]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # it holds nothing that the database does not
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *onnxgate
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  first-token:
    <<: *onnxgate
    profiles: [setup]
    command: [token, create, operator, --role, admin]
    logging: {driver: none} # it prints the secret

  api:
    <<: *onnxgate
    restart: unless-stopped
    command: [api, --host, 0.0.0.0, --port, "8420"]
    ports: ["127.0.0.1:8420:8420"] # put a proxy with TLS in front
    environment:
      <<: *settings
      ONNXGATE_SIGNING_KEY_FILE: /keys/signing-key.pem # made at the first start
    volumes:
      - files:/files
      - /data
      - keys:/keys # only here, out of the reach of jobs
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8420/readyz", timeout=9)
      interval: 10s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *onnxgate
    restart: unless-stopped
    command: [worker]
    healthcheck:
      test: [CMD, sh, -c, 'test -n "$$(find /data/worker.alive -mmin -2)"']
      interval: 30s
      start_period: 60s
    deploy:
      replicas: 2
      resources:
        limits: {memory: 8G}

volumes:
  database:
  files:
  keys:
