# streamer serve --config service.yaml
# An option or a STREAMER_* variable overrides what stands here. Paths are relative to this file.

model: uav
broker: mqtt://127.0.0.1:1883
http: 127.0.0.1:8080
prefix: streamer
encoding: msgpack
# site: site.geojson
# feed:
#   - remote-id=remoteid/#
# authorized: authorized.csv
# rule: ["threat>=high"]
# sensor_timeout: ["radar=60"]
# webhook: ["https://example.org/hook"]
# history_days: 365
# http_token: a long random text, which the page and API need beyond loopback
# state_dir: /var/lib/streamer
# max_journal_mb: 1000
# max_tracks: 100000
# worker: north-gate

# For a broker at mqtts:// or wss://
# username: streamer
# password_file: /run/secrets/streamer
# ca_file: ca.pem
# cert_file: streamer.pem
# key_file: streamer.key
