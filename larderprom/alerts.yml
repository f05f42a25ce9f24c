# Alert rules for Larder. Add this file to rule_files in Prometheus's configuration.
groups:
  - name: larder
    rules:
      # A cache with under one read in 10 s has no share worth the name.
      - record: cache:larder_stale_answers_per_read:ratio_rate5m
        expr: |
          sum by (job, prefix, cache) (rate(larder_cache_stale_answers_total[5m]))
          /
          (
            sum by (job, prefix, cache) (
              rate(larder_cache_hits_total{tier="memory"}[5m]) + rate(larder_cache_misses_total{tier="memory"}[5m])
            ) > 0.1
          )

      # With StaleWhileRevalidate some share is normal, so each cache is compared with its own past day.
      - alert: LarderStaleShareRising
        expr: |
          cache:larder_stale_answers_per_read:ratio_rate5m > 0.05
          and
          cache:larder_stale_answers_per_read:ratio_rate5m > 2 * avg_over_time(cache:larder_stale_answers_per_read:ratio_rate5m[1d])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Cache {{ $labels.cache }} answers {{ $value | humanizePercentage }} of reads with stale values.'
          description: Its loads fail or are slow. Look at its load errors and load time, and then at the source.

      - alert: LarderLinkDown
        expr: larder_store_link_age_seconds > larder_store_link_max_lag_seconds
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} does not hear invalidations, so its copies last only MaxLag.'
          description: Expect more loads. Run larder doctor from that host, and look in its log for "the link to Redis is down".

      - alert: LarderInvalidationsOwed
        expr: larder_store_owed_invalidations > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.instance }} has {{ $value }} invalidations that Redis has not taken.'
          description: Other processes may serve the old values. Restore its access to Redis. Do not restart it, or they are lost.

      - alert: LarderLeasesRefused
        expr: sum by (job, prefix, cache) (rate(larder_cache_lease_refusals_total[2m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'Redis refuses the leases of cache {{ $labels.cache }}, so each process loads for itself.'
          description: Redis is full, read-only or denies a command. Run larder doctor, which says which.

      - alert: LarderBreakerOpen
        expr: larder_store_open_breakers > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} reads without Redis, which fails or is too slow.'
          description: Its misses go to the source. Check the server that its log names, and the Redis latency against Timeout.

      - alert: LarderLoadsShed
        expr: sum by (job, prefix, cache) (rate(larder_cache_shed_loads_total[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: 'Reads of cache {{ $labels.cache }} fail with ErrOverloaded.'
          description: The source is slow, or misses have risen. Find out which before you raise MaxLoads.

      # The service exports this gauge itself: see "The outbox" in docs/telemetry.md.
      # Unlike "> 30", this keeps NaN, which max returns only if no process can measure the backlog.
      - alert: LarderOutboxBehind
        expr: |
          max without (instance) (larder_outbox_oldest_seconds)
          unless
          max without (instance) (larder_outbox_oldest_seconds) <= 30
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'The outbox of {{ $labels.job }} has invalidations over 30 s old, or cannot be read.'
          description: Caches may serve old values. Check that a relay is running, and that it reaches PostgreSQL and Redis.
