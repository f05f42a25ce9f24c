# For "promtool test rules". Each fault begins after an hour of health.
rule_files: [../alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy process, with a steady stale share and blips that pass
    interval: 1m
    input_series:
      - {series: 'larder_cache_hits_total{cache="c", tier="memory"}', values: 0+900x70}
      - {series: 'larder_cache_misses_total{cache="c", tier="memory"}', values: 0+100x70}
      - {series: 'larder_cache_stale_answers_total{cache="c"}', values: 0+200x70}
      - {series: 'larder_cache_hits_total{cache="idle", tier="memory"}', values: 0+1x70}
      - {series: 'larder_cache_misses_total{cache="idle", tier="memory"}', values: 0x70}
      - {series: 'larder_cache_stale_answers_total{cache="idle"}', values: 0x59 1+1x10}
      - {series: 'larder_cache_lease_refusals_total{cache="c"}', values: 0x59 9x10}
      - {series: 'larder_cache_shed_loads_total{cache="c"}', values: 0x59 9x10}
      - {series: 'larder_store_link_max_lag_seconds{instance="i"}', values: 5x70}
      - {series: 'larder_store_link_age_seconds{instance="i"}', values: 1x59 20 1x9}
      - {series: 'larder_store_owed_invalidations{instance="i"}', values: 0x59 3 0x9}
      - {series: 'larder_store_open_breakers{instance="i"}', values: 0x59 1 0x9}
      - {series: 'larder_outbox_oldest_seconds{job="j", instance="i"}', values: 0x59 45 0 NaN 2x7}
      - {series: 'larder_outbox_oldest_seconds{job="j", instance="cut-off"}', values: 0x59 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 70m, exp_samples: []}

  - name: every fault at once
    interval: 1m
    input_series:
      - {series: 'larder_cache_hits_total{cache="c", tier="memory"}', values: 0+900x70}
      - {series: 'larder_cache_misses_total{cache="c", tier="memory"}', values: 0+100x70}
      - {series: 'larder_cache_stale_answers_total{cache="c"}', values: 0+10x59 1090+500x10}
      - {series: 'larder_cache_lease_refusals_total{cache="c"}', values: 0x59 9+9x10}
      - {series: 'larder_cache_shed_loads_total{cache="c"}', values: 0x59 9+9x10}
      - {series: 'larder_store_link_max_lag_seconds{instance="i"}', values: 5x70}
      - {series: 'larder_store_link_age_seconds{instance="i"}', values: 1x59 20+60x10}
      - {series: 'larder_store_owed_invalidations{instance="i"}', values: 0x59 3x10}
      - {series: 'larder_store_open_breakers{instance="i"}', values: 0x59 1x10}
      - {series: 'larder_outbox_oldest_seconds{job="no-relay", instance="i"}', values: 0x59 45+60x10}
      - {series: 'larder_outbox_oldest_seconds{job="no-relay", instance="k"}', values: 0x59 45+60x10}
      - {series: 'larder_outbox_oldest_seconds{job="unreadable", instance="i"}', values: 0x59 NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN NaN}
    promql_expr_test:
      # The minutes from the fault until each alert fired.
      - expr: 11 - sum by (alertname, cache, instance, job) (count_over_time(ALERTS{alertstate="firing"}[2h]))
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="LarderLinkDown", instance="i"}', value: 1}
          - {labels: '{alertname="LarderInvalidationsOwed", instance="i"}', value: 1}
          - {labels: '{alertname="LarderOutboxBehind", job="no-relay"}', value: 1}
          - {labels: '{alertname="LarderOutboxBehind", job="unreadable"}', value: 1}
          - {labels: '{alertname="LarderBreakerOpen", instance="i"}', value: 2}
          - {labels: '{alertname="LarderLoadsShed", cache="c"}', value: 3}
          - {labels: '{alertname="LarderLeasesRefused", cache="c"}', value: 5}
          - {labels: '{alertname="LarderStaleShareRising", cache="c"}', value: 5}
    alert_rule_test:
      - alertname: LarderStaleShareRising
        eval_time: 70m
        exp_alerts:
          - exp_labels: {cache: c, severity: warning}
            exp_annotations:
              summary: Cache c answers 50% of reads with stale values.
              description: Its loads fail or are slow. Look at its load errors and load time, and then at the source.
