# Example Prometheus rules. They assume that the scrape job is named pubsub.
groups:
  - name: pubsub
    rules:
      - alert: PubsubDown
        expr: up{job="pubsub"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape the server.

      - alert: PubsubDurableNearlyFull
        expr: pubsub_backlog_fullest_ratio > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A durable is over 80% full; once full, it refuses publishes to its channels.

      - alert: PubsubDurableFull
        expr: increase(pubsub_refused_total{reason="REASON_BACKLOG_FULL"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Publishes are being refused for lack of room in a durable.

      - alert: PubsubBacklogOld
        expr: pubsub_backlog_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A message has waited in a durable for over 15 minutes.

      - alert: PubsubSlowConsumersCut
        expr: increase(pubsub_cuts_total{reason="REASON_SLOW_CONSUMER"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A subscriber fell too far behind and was cut; the log names it.

      - alert: PubsubPublishersPaced
        expr: rate(pubsub_paced_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Publishers keep waiting for slow subscribers.

      - alert: PubsubBuffersNearlyFull
        expr: pubsub_buffered_bytes / pubsub_buffer_limit_bytes > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Subscribers' buffers are over 80% of --total-buffer.

      - alert: PubsubSlowDisk
        expr: histogram_quantile(0.99, rate(pubsub_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One sync in a hundred takes over 250 ms, and durable publishes wait for it.

      - alert: PubsubServerErrors
        expr: |
          sum without (grpc_code, grpc_method, grpc_service, grpc_type) (
            increase(grpc_server_handled_total{grpc_service=~"pubsub.v1.*", grpc_code=~"Internal|Unknown"}[5m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Calls are failing inside the server; the log has the errors.
