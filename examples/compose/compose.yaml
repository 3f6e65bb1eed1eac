# A gateway and its Redis, for chargeproof.toml beside this file. It has not been run under Docker.
services:
  gateway:
    image: your-gateway:latest
    ports: ["127.0.0.1:8000:8000"]
    environment:
      # The harness sets these for `start`. Its `crash` and `stop` commands run without them.
      PROVIDER_URL: ${PROVIDER_URL:-}
      REDIS_URL: ${REDIS_URL:-}
    extra_hosts: ["host.docker.internal:host-gateway"]
    restart: "no" # a crash must last until the harness has seen it

  redis:
    image: redis:7
    ports: ["127.0.0.1:6379:6379"]
