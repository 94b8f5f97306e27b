# Written by `trapline fleet init`. In place of the systemd units:
#   TRAPLINE_SOURCE=/path/to/trapline docker compose up --detach
name: trapline

x-service: &service
  user: "$ids"
  network_mode: host
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges]

x-trapline: &trapline
  <<: *service
  build:
    context: $${TRAPLINE_SOURCE:?name Trapline's source folder}
    dockerfile_inline: |
      FROM python:3.12-slim
      COPY . /source
      RUN pip install --no-cache-dir "/source[station,fleet]"
      ENTRYPOINT ["trapline"]

services:
  broker:
    <<: *service
    image: eclipse-mosquitto:2
    entrypoint: [mosquitto, -c, $server/mosquitto/mosquitto.conf]
    volumes:
      - $server/mosquitto:$server/mosquitto
      - $server/tls:$server/tls:ro

  database:
    <<: *service
    image: postgres:16
    command: [postgres, -c, listen_addresses=127.0.0.1]
    environment:
      POSTGRES_USER: trapline
      POSTGRES_PASSWORD_FILE: /run/postgres.password
      # The image would otherwise trust anyone on loopback.
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    volumes:
      - $server/postgres:/var/lib/postgresql/data
      - $server/postgres.password:/run/postgres.password:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, trapline]
      interval: 5s

  station:
    <<: *trapline
    command: [station, serve, --data, $server/station, --database, "postgresql://trapline@127.0.0.1/trapline"]
    environment:
      PGPASSFILE: /run/pgpass
    volumes:
      - $server/station:$server/station
      - $server/tls:$server/tls:ro
      - $server/pgpass:/run/pgpass:ro
    depends_on:
      database:
        condition: service_healthy

  depot:
    <<: *trapline
    command: [fleet, serve, --fleet, $fleet]
    volumes:
      - $fleet/fleet.toml:$fleet/fleet.toml:ro
      - $server/broker.toml:$server/broker.toml:ro
      - $server/depot:$server/depot
      - $server/tls:$server/tls:ro
