# docker compose up --build                  the service, Mosquitto and Prometheus
# docker compose --profile demo up --build   the same with simulated traffic
# Ports are published on loopback only, because the broker has no passwords.
name: streamer

services:
  mosquitto:
    image: eclipse-mosquitto:2
    # The shipped settings, but listening on the containers' network.
    command:
      - sh
      - -c
      - sed '/^listener/s/ 127.0.0.1//' /etc/streamer/mosquitto.conf > /tmp/mosquitto.conf && exec mosquitto -c /tmp/mosquitto.conf
    working_dir: /mosquitto/data
    volumes:
      - ./configs/mosquitto.conf:/etc/streamer/mosquitto.conf:ro
      - mosquitto:/mosquitto/data
    ports: ["127.0.0.1:1883:1883"]
    restart: unless-stopped

  streamer:
    build: .
    environment:
      STREAMER_BROKER: mqtt://mosquitto:1883
      STREAMER_MODEL: uav
      STREAMER_HTTP_TOKEN: ${STREAMER_HTTP_TOKEN:-}  # without one, the page stays closed
    volumes: ["state:/var/lib/streamer"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: [mosquitto]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./configs/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./configs/prometheus-alerts.yaml:/etc/prometheus/prometheus-alerts.yaml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  simulator:
    profiles: [demo]
    build: .
    command: [simulate, --broker, "mqtt://mosquitto:1883", --tracks, "20", --seconds, inf]
    healthcheck: {disable: true}
    depends_on:
      streamer: {condition: service_healthy}

volumes:
  mosquitto:
  prometheus:
  state:
