# POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up cpu    (or gpu)
services:
  cpu: &server
    build: {context: .., dockerfile: docker/Dockerfile}
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    ports: ["127.0.0.1:5432:5432"]
    shm_size: 1gb
    volumes: ["cpu:/var/lib/postgresql/data"]
  gpu:
    <<: *server
    profiles: [gpu]
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: {EXTRAS: "cuda,s3", BACKEND: jax}
    gpus: all
    volumes: ["gpu:/var/lib/postgresql/data"]
volumes:
  cpu:
  gpu:
