# Three releases in one Prometheus, each with the rules that Helm renders for it. `run` writes those beside a copy of
# this file.
rule_files: [batch.one.yaml, batch.two.yaml, gone.one.yaml]
tests:
  - name: each release raises only its own alerts, and is missed although others have targets
    interval: 1m
    input_series:
      - {series: 'up{job="batch", namespace="one"}', values: 1x10}
      - {series: 'up{job="batch", namespace="two"}', values: 1x10}
      - {series: 'stokehold_store_writable{job="batch", namespace="one"}', values: 1x10}
      - {series: 'stokehold_store_writable{job="batch", namespace="two"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname, job, namespace) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="StokeholdStoreFull", job="batch", namespace="two"}', value: 1}
          - {labels: '{alertname="StokeholdNoLeader", job="gone", namespace="one"}', value: 1}
