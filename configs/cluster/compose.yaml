# docker compose -f configs/cluster/compose.yaml up --build --scale worker=4
# Only the broker and the page are published, and on loopback only, because NATS and the broker have no passwords.
# To open the page at http://127.0.0.1:8080, set STREAMER_HTTP_TOKEN first.
name: streamer-cluster

x-nats: &nats
  image: nats:2.9
  command: [-c, /etc/streamer/nats.conf]
  restart: unless-stopped

x-nats-environment: &nats-environment
  NATS_CLIENTS: 0.0.0.0:4222
  NATS_PEERS: 0.0.0.0:6222
  NATS_ROUTES: "[nats://n1:6222, nats://n2:6222, nats://n3:6222]"
  NATS_STORE: /data

x-streamer: &streamer
  build:
    context: ../..
    args: {EXTRAS: "[cluster]"}
  environment: &streamer-environment
    STREAMER_NATS: nats://n1:4222,nats://n2:4222,nats://n3:4222
    STREAMER_BROKER: mqtt://mosquitto:1883
    STREAMER_MODEL: uav
  depends_on:
    init: {condition: service_completed_successfully}
    mosquitto: {condition: service_started}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped

services:
  n1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: n1}
    volumes: ["./nats.conf:/etc/streamer/nats.conf:ro", "n1:/data"]
  n2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: n2}
    volumes: ["./nats.conf:/etc/streamer/nats.conf:ro", "n2:/data"]
  n3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: n3}
    volumes: ["./nats.conf:/etc/streamer/nats.conf:ro", "n3:/data"]

  mosquitto:
    extends: {file: ../../compose.yaml, service: mosquitto}

  init:
    <<: *streamer
    command: [cluster, init]
    depends_on: [n1, n2, n3]
    restart: on-failure

  gateway:
    <<: *streamer
    command: [cluster, gateway]
    volumes: ["gateway:/var/lib/streamer"]

  worker:
    <<: *streamer
    command: [cluster, worker]
    deploy: {replicas: 2}

  # Its history is in NATS, so it needs no named volume.
  monitor:
    <<: *streamer
    command: [cluster, monitor]
    environment:
      <<: *streamer-environment
      STREAMER_HTTP_TOKEN: ${STREAMER_HTTP_TOKEN:-}  # without one, the page stays closed
      STREAMER_WEBHOOK: ${STREAMER_WEBHOOK:-}
    ports: ["127.0.0.1:8080:8080"]

volumes:
  gateway:
  mosquitto:
  n1:
  n2:
  n3:
