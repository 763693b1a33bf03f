rule_files: [../../examples/monitoring/alerts.yaml]
tests:
  # All is well, with a standby, and then all goes wrong.
  - interval: 1m
    input_series:
      - {series: 'up{job="millrace",instance="a"}', values: 1x70 0x70}
      - {series: 'up{job="millrace",instance="b"}', values: 0x141}
      - {series: 'millrace_jobs{state="write-back-failed"}', values: 0x70 1x70}
      - {series: millrace_queue_pauses, values: 0x70 1x70}
      - {series: 'millrace_queue_oldest_wait_seconds{urgency="blocked"}', values: 5x70 1000x70}
      - {series: 'millrace_queue_oldest_wait_seconds{urgency="archive"}', values: 9000x141}
      - {series: millrace_movers, values: 0x141}
      - {series: 'millrace_queue_requests{urgency="job"}', values: 0x70 4x70}
      - {series: 'millrace_tier_used_bytes{tier="archive"}', values: 80x70 95x70}
      - {series: 'millrace_tier_capacity_bytes{tier="archive"}', values: 100x141}
      - {series: 'millrace_tier_used_bytes{tier="node_caches"}', values: 99x141}
      - {series: 'millrace_tier_capacity_bytes{tier="node_caches"}', values: 100x141}
      - {series: millrace_feed_failing, values: 0x70 1x70}
      - {series: millrace_policies_failing, values: 0x70 1x70}
      - {series: 'millrace_nodes{state="silent"}', values: 0x70 1x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 70m, exp_samples: []}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 140m, exp_samples: [{labels: "{}", value: 9}]}
