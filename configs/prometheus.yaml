# Prometheus for compose.yaml. The alert rules expect the job to be named streamer.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [prometheus-alerts.yaml]

scrape_configs:
  - job_name: streamer
    static_configs:
      - targets: ["streamer:8080"]
