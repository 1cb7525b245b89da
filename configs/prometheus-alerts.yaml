groups:
  - name: streamer
    rules:
      - alert: StreamerDown
        expr: up{job="streamer"} == 0 or absent(up{job="streamer"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer, so retained beliefs are going stale. Look at its log.
      - alert: StreamerDisconnected
        expr: streamer_connected == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The service cannot reach its broker. Its log gives the reason.
      - alert: StreamerCannotWriteState
        expr: streamer_journal_writable == 0
        labels: {severity: critical}
        annotations:
          summary: The journal cannot be written, so readings wait in the broker. Free space in the state directory.
      - alert: StreamerBeliefsRefused
        expr: increase(streamer_publish_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The broker denies the service's messages, or one is over its size limit. The log names the topic.
      - alert: StreamerSubscriptionDenied
        expr: increase(streamer_subscribe_failures_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The broker's ACL does not let the service read its input topics. /readyz names them.
      - alert: StreamerBrokerDroppedMessages
        # The second term covers drops during an outage, which are counted before the first scrape.
        expr: >
          increase(streamer_broker_dropped_total[10m]) > 0
          or (streamer_broker_dropped_total > 0 and time() - streamer_process_start_time_seconds < 600)
        labels: {severity: critical}
        annotations:
          summary: The broker dropped messages for the service or another client. Raise its max_queued_messages.
      - alert: StreamerMessageQuarantined
        # A message is quarantined just after a restart, before the first scrape.
        expr: >
          increase(streamer_quarantined_total[1h]) > 0
          or (streamer_quarantined_total > 0 and time() - streamer_process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: A message crashed the service, and was moved to quarantine/ in the state directory. Check its sender.
      - alert: StreamerCheckpointFailed
        expr: increase(streamer_checkpoints_total{outcome="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A checkpoint failed, and the journal grows until one succeeds. Check the state directory.
      - alert: StreamerReloadFailed
        expr: increase(streamer_reloads_total{outcome="failed"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A new model, site or authorized list was rejected, and the previous ones are in use. The log gives the reason.
      - alert: StreamerOverloaded
        expr: avg_over_time(streamer_queue_load[2m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Readings come faster than they are applied. Send frames, or split the tracks among services.
      - alert: StreamerSlow
        expr: histogram_quantile(0.99, rate(streamer_latency_seconds_bucket[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of batches take more than a second from arrival to belief. Check the load and the CPU.
      - alert: StreamerDataOld
        expr: histogram_quantile(0.5, rate(streamer_data_age_seconds_bucket[5m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most readings are over 10 seconds old. Check the sensors' links and clocks.
      - alert: StreamerReadingsTooOld
        expr: >
          rate(streamer_readings_too_old_total[5m])
          > 0.05 * sum without (outcome) (rate(streamer_messages_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of readings are too old to use when they arrive. Check the sensors' links and clocks.
      - alert: StreamerClockCorrected
        expr: streamer_corrected_clocks > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: A sensor's clock is wrong, and is being corrected. streamer_clock_offset_seconds names it.
      - alert: StreamerEvictingTracks
        expr: increase(streamer_tracks_evicted_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The track limit is reached. Look for a sender of ever-new track names, or raise max_tracks.
      - alert: StreamerRejectingMessages
        expr: >
          sum without (outcome) (rate(streamer_messages_total{outcome="rejected"}[5m]))
          > 0.05 * sum without (outcome) (rate(streamer_messages_total[5m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of messages are refused. The rejected topic gives the reasons.
      - alert: StreamerNoReadings
        expr: rate(streamer_received_total[10m]) == 0 and streamer_ready == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Nothing has arrived for 15 minutes. Either the sky is empty or the sensors are off.
      - alert: StreamerHistoryNotWritable
        expr: streamer_history_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The incident history cannot be written, so no alert is sent. Check the state directory.
      - alert: StreamerAlertChannelDown
        expr: streamer_alert_channel_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: An alert channel fails, and its alerts are queued. The log gives the reason.
      - alert: StreamerAlertsExpired
        expr: increase(streamer_alerts_total{outcome="expired"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Alerts were dropped after 24 hours of retries. Repair the receiver, and read the history.
      - alert: StreamerIncidentMonitorFailed
        expr: increase(streamer_incident_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The incident monitor raised an exception, and may miss incidents. Report the log's traceback.
      - alert: StreamerSensorSilent
        expr: streamer_sensors_silent > 0
        labels: {severity: warning}
        annotations:
          summary: A sensor has fallen silent. The page and the silence topic name it.
