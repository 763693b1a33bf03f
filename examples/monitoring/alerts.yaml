# Alert rules for Prometheus. They expect the scrape job to be named millrace.
groups:
  - name: millrace
    rules:
      # A standby answers 503, so one manager that is up is enough.
      - alert: MillraceManagerDown
        expr: max(up{job="millrace"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No manager answers, so new jobs are not staged. Run millrace doctor."}
      - alert: MillraceWriteBackFailed
        expr: millrace_jobs{state="write-back-failed"} > 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "A job's output is only on its node. millrace jobs says why."}
      - alert: MillraceArchivePaused
        expr: millrace_queue_pauses > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "An archive is full or does not answer. See millrace queue."}
      - alert: MillraceReaderWaits
        expr: millrace_queue_oldest_wait_seconds{urgency="blocked"} > 900
        labels: {severity: warning}
        annotations: {summary: "A process has waited 15 minutes for a released file. See millrace queue."}
      - alert: MillraceNoMovers
        expr: millrace_movers == 0 and on (instance) sum by (instance) (millrace_queue_requests) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Requests are queued, and no mover is in touch. Start millraced mover."}
      - alert: MillraceTierFull
        expr: millrace_tier_used_bytes{tier!="node_caches"} / millrace_tier_capacity_bytes > 0.9
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "The tier {{ $labels.tier }} is over 90% full."}
      - alert: MillraceCatalogFailing
        expr: millrace_feed_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The catalog is not being kept up to date. See millrace feed."}
      - alert: MillracePolicyFailing
        expr: millrace_policies_failing > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A policy's last run had failures. See the dashboard, or the manager's log."}
      # Leave this one out if Slurm powers nodes down.
      - alert: MillraceNodesSilent
        expr: millrace_nodes{state="silent"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Node daemons have stopped reporting. millrace doctor names them."}
