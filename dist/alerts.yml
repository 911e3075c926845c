# Example rules for Prometheus. docs/alerts.md says what to do about each.
groups:
  - name: seiwal
    rules:
      - alert: SeiwalNodeDown
        expr: up{job="seiwal"} == 0 or on (job) min by (job, node) (seiwal_node_up) == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }}{{ $labels.instance }} does not answer"
      - alert: SeiwalShardUnowned
        expr: max by (job, table, shard) (seiwal_shard_owned) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "A shard of {{ $labels.table }} has no owner"
      - alert: SeiwalReplicaStopped
        expr: seiwal_replica_faulty == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A replica of {{ $labels.table }} on {{ $labels.instance }} has stopped"
      - alert: SeiwalReplicasMissing
        expr: min by (job, table) (max by (job, table, instance) (seiwal_shard_replicas_missing)) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} lacks replicas"
      - alert: SeiwalSiteLost
        expr: max by (job) (seiwal_site_lost) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Tables are going on without a site"
      - alert: SeiwalFailovers
        expr: sum by (job) (changes(seiwal_failovers_total[30m])) > 5
        for: 0s
        labels: {severity: warning}
        annotations:
          summary: "Shards keep failing over"
      - alert: SeiwalWritesQueued
        expr: seiwal_queued_write_bytes > 64 * 1024 * 1024
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Writes on {{ $labels.instance }} are waiting for the log"
      - alert: SeiwalSlowCalls
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(seiwal_call_seconds_bucket{kind=~"get|mutate"}[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One call in a hundred to {{ $labels.instance }} takes over 250 ms"
      - alert: SeiwalCallsDenied
        expr: sum by (job) (rate(seiwal_calls_denied_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls keep being refused for lack of a grant"
      - alert: SeiwalWritesSetAside
        expr: max by (job, table) (delta(seiwal_shard_set_aside[15m])) > 0
        for: 0s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} could not apply some writes"
      - alert: SeiwalLinkBehind
        expr: max by (job, link, table) (seiwal_link_down == 1 or seiwal_link_lag_seconds > 60)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link {{ $labels.link }} of {{ $labels.table }} is down or behind"
      - alert: SeiwalFeedBehind
        expr: max by (job, feed) (seiwal_feed_failing == 1 or seiwal_feed_lag_seconds > 300 or seiwal_feed_set_aside > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The feed {{ $labels.feed }} is failing, behind, or has set rows aside"
