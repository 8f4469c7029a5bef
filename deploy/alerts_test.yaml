# Each alert stays quiet while all is well, and fires after. Samples are a minute apart.
rule_files: [alerts.yaml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="pubsub", instance="a"}', values: 1x10 0x20}
    alert_rule_test:
      - {alertname: PubsubDown, eval_time: 9m}
      - alertname: PubsubDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: pubsub, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape the server.

  - interval: 1m
    input_series:
      - {series: 'pubsub_backlog_fullest_ratio', values: 0.79x10 0.85x20}
    alert_rule_test:
      - {alertname: PubsubDurableNearlyFull, eval_time: 9m}
      - alertname: PubsubDurableNearlyFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A durable is over 80% full; once full, it refuses publishes to its channels.

  - interval: 1m
    input_series:
      - {series: 'pubsub_refused_total{reason="REASON_BACKLOG_FULL"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: PubsubDurableFull, eval_time: 9m}
      - alertname: PubsubDurableFull
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, reason: REASON_BACKLOG_FULL}
            exp_annotations:
              summary: Publishes are being refused for lack of room in a durable.

  - interval: 1m
    input_series:
      - {series: 'pubsub_backlog_age_seconds', values: 0+60x30}
    alert_rule_test:
      - {alertname: PubsubBacklogOld, eval_time: 18m}
      - alertname: PubsubBacklogOld
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A message has waited in a durable for over 15 minutes.

  - interval: 1m
    input_series:
      - {series: 'pubsub_cuts_total{reason="REASON_SLOW_CONSUMER"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: PubsubSlowConsumersCut, eval_time: 9m}
      - alertname: PubsubSlowConsumersCut
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, reason: REASON_SLOW_CONSUMER}
            exp_annotations:
              summary: A subscriber fell too far behind and was cut; the log names it.

  - interval: 1m
    input_series:
      - {series: 'pubsub_paced_seconds_total', values: 0+1x15 20+5x30}
    alert_rule_test:
      - {alertname: PubsubPublishersPaced, eval_time: 15m}
      - alertname: PubsubPublishersPaced
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Publishers keep waiting for slow subscribers.

  - interval: 1m
    input_series:
      - {series: 'pubsub_buffered_bytes', values: 700x10 900x20}
      - {series: 'pubsub_buffer_limit_bytes', values: 1000x30}
    alert_rule_test:
      - {alertname: PubsubBuffersNearlyFull, eval_time: 9m}
      - alertname: PubsubBuffersNearlyFull
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Subscribers' buffers are over 80% of --total-buffer.

  - interval: 1m
    input_series:
      - {series: 'pubsub_fsync_duration_seconds_bucket{le="0.2048"}', values: 0+100x15 1550+50x30}
      - {series: 'pubsub_fsync_duration_seconds_bucket{le="0.8192"}', values: 0+100x46}
      - {series: 'pubsub_fsync_duration_seconds_bucket{le="+Inf"}', values: 0+100x46}
    alert_rule_test:
      - {alertname: PubsubSlowDisk, eval_time: 15m}
      - alertname: PubsubSlowDisk
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One sync in a hundred takes over 250 ms, and durable publishes wait for it.

  - interval: 1m
    input_series:
      - {series: 'grpc_server_handled_total{grpc_service="pubsub.v1.PubSub", grpc_code="Internal"}', values: 0x10 1x20}
    alert_rule_test:
      - {alertname: PubsubServerErrors, eval_time: 9m}
      - alertname: PubsubServerErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls are failing inside the server; the log has the errors.
