# Two servers behind a proxy, a trainer, and Redis. See docs/deployment.md.
name: nextedge

x-confined: &confined
  restart: unless-stopped
  stop_grace_period: 60s  # requests get 20 s to finish, and a server then writes its snapshot
  read_only: true
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  NEXTEDGE_STORE: redis://:${REDIS_PASSWORD:?set it in .env, in letters and digits}@redis:6379
  NEXTEDGE_API_KEY: ${NEXTEDGE_API_KEY:?set it in .env}
  NEXTEDGE_PORT: "8000"

x-nextedge: &nextedge
  <<: *confined
  build: .
  init: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  env_file: [{ path: .env, required: false }]
  environment:
    <<: *environment
    NEXTEDGE_RUN_JOBS: "false"
  depends_on:
    redis: { condition: service_healthy }

services:
  proxy:
    <<: *confined
    image: caddy:2
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["./Caddyfile:/etc/caddy/Caddyfile:ro"]
    tmpfs: [/config, /data]
    depends_on: [api-1, api-2]

  api-1:
    <<: *nextedge
    volumes: ["api-1:/data"]

  api-2:
    <<: *nextedge
    volumes: ["api-2:/data"]

  trainer:
    <<: *nextedge
    command: [trainer]
    environment: *environment
    volumes: ["trainer:/data"]
    healthcheck: { disable: true }

  redis:
    <<: *confined
    image: redis:8
    command:
      - redis-server
      - --requirepass
      - ${REDIS_PASSWORD:?}
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 10m

volumes:
  api-1:
  api-2:
  trainer:
  redis:
