# For `promtool test rules`. Series have a sample a minute, and `stale` is a scrape that failed.
# The instances a and b are two managers of one cluster. `run` checks that each alert has a firing and a quiet case.
rule_files: [../../charts/stokehold/files/alerts.yaml]
tests:
  - name: only the cluster with no manager that answers has no leader
    interval: 1m
    input_series:
      - {series: 'up{job="stokehold", namespace="down", instance="a"}', values: 1 0x20}
      - {series: 'up{job="stokehold", namespace="down", instance="b"}', values: 1 0x20}
      - {series: 'up{job="stokehold", namespace="failover", instance="a"}', values: 1 0x20}
      - {series: 'up{job="stokehold", namespace="failover", instance="b"}', values: 1 0 0 1x18}
      - {series: 'up{job="another-program"}', values: 0x21}
    alert_rule_test:
      - {eval_time: 5m, alertname: StokeholdNoLeader, exp_alerts: []}
      - eval_time: 10m
        alertname: StokeholdNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: stokehold, namespace: down}
            exp_annotations: &no-leader
              summary: >-
                No manager answers for a leader, so nothing new starts. Read the scrape's error on Prometheus' page of
                targets, then check the managers' logs and their database.

  - name: a cluster whose last target has gone has no leader
    interval: 1m
    input_series:
      - {series: 'up{job="stokehold", instance="a"}', values: 1x9 stale}
    alert_rule_test:
      - {eval_time: 12m, alertname: StokeholdNoLeader, exp_alerts: []}
      - eval_time: 16m
        alertname: StokeholdNoLeader
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: *no-leader}

  - name: a full store is one alert, which lasts through a failed scrape
    interval: 1m
    input_series:
      - {series: 'stokehold_store_writable{job="stokehold", instance="a"}', values: 1 0x5 stale 0x2 1x5}
      - {series: 'stokehold_store_writable{job="stokehold", instance="b"}', values: 1 0x5 stale 0x2 1x5}
      - {series: 'stokehold_store_writable{job="stokehold-blip", instance="a"}', values: 1x4 0 0 1x9}
    alert_rule_test:
      - eval_time: 7m
        alertname: StokeholdStoreFull
        exp_alerts:
          - exp_labels: {severity: critical, job: stokehold}
            exp_annotations:
              summary: >-
                The store has no room, so submissions are refused. Free or add space on the manager's disk or the
                database's, and lower `retention`. The manager then goes on by itself.
      - {eval_time: 11m, alertname: StokeholdStoreFull, exp_alerts: []}

  - name: having no nodes matters only while something waits
    interval: 1m
    input_series:
      - {series: 'stokehold_nodes{job="stokehold", state="ready"}', values: 0x60}
      - {series: 'stokehold_applications{job="stokehold", state="queued"}', values: 0x29 2x30}
      - {series: 'stokehold_nodes{job="stokehold-busy", state="ready"}', values: 3x60}
      - {series: 'stokehold_applications{job="stokehold-busy", state="queued"}', values: 9x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: StokeholdNoReadyNodes, exp_alerts: []}
      - eval_time: 50m
        alertname: StokeholdNoReadyNodes
        exp_alerts:
          - exp_labels: {severity: critical, job: stokehold}
            exp_annotations:
              summary: >-
                Applications wait, and no node takes containers. Run `stoke nodes` to see why, and check the agents.

  - name: the disk fills
    interval: 1m
    input_series:
      - {series: 'stokehold_store_disk_bytes{job="stokehold", kind="size"}', values: 1000x60}
      - {series: 'stokehold_store_disk_bytes{job="stokehold", kind="free"}', values: 110x29 80x30}
    alert_rule_test:
      - {eval_time: 29m, alertname: StokeholdStoreDiskLow, exp_alerts: []}
      - eval_time: 50m
        alertname: StokeholdStoreDiskLow
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold}
            exp_annotations:
              summary: Only 8% of the manager's disk is free. Enlarge it, or lower `retention`.

  - name: a standby is missed only where there was one, and if it stays away
    interval: 1m
    input_series:
      - {series: 'stokehold_managers{job="stokehold", instance="a", state="standby"}', values: 1x59 stale}
      - {series: 'stokehold_managers{job="stokehold", instance="b", state="standby"}', values: 1x59 stale 0x40}
      - {series: 'stokehold_managers{job="stokehold-back", state="standby"}', values: 1x69 0x9 1x20}
      - {series: 'stokehold_managers{job="stokehold-lone", state="standby"}', values: 0x100}
      - {series: 'stokehold_managers{job="stokehold-upgraded", state="standby"}', values: 0x49 1 0x50}
    alert_rule_test:
      - {eval_time: 70m, alertname: StokeholdStandbyLost, exp_alerts: []}
      - eval_time: 80m
        alertname: StokeholdStandbyLost
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold}
            exp_annotations:
              summary: >-
                The leader has lost its last standby. Run `stoke managers`, and start the one that is silent or missing.

  - name: settings are refused, and then mended
    interval: 1m
    input_series:
      - {series: 'stokehold_settings_refused{job="stokehold", instance="a"}', values: 0 1x9 0x5}
      - {series: 'stokehold_settings_refused{job="stokehold", instance="b"}', values: 0 1x9 0x5}
    alert_rule_test:
      - eval_time: 8m
        alertname: StokeholdSettingsRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold}
            exp_annotations:
              summary: >-
                The manager refused its new settings, and would not start with them. Mend the fault that `stoke queues`
                names before it restarts.
      - {eval_time: 11m, alertname: StokeholdSettingsRefused, exp_alerts: []}

  - name: lost nodes count once and for an hour, and an agent's restart does not count
    interval: 1m
    input_series:
      - {series: 'stokehold_nodes{job="stokehold", instance="a", state="lost"}', values: 1x29 3x90}
      - {series: 'stokehold_nodes{job="stokehold", instance="b", state="lost"}', values: 1x29 3x90}
      - {series: 'stokehold_nodes{job="stokehold-restart", state="lost"}', values: 0x39 1x5 0x80}
    alert_rule_test:
      - {eval_time: 29m, alertname: StokeholdNodesLost, exp_alerts: []}
      - eval_time: 45m
        alertname: StokeholdNodesLost
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold}
            exp_annotations:
              summary: >-
                Nodes lost in the last hour: 2. Find them with `stoke nodes`, and check their hosts and agents.
      - {eval_time: 95m, alertname: StokeholdNodesLost, exp_alerts: []}

  - name: a long wait is seen through a failover, and a queue that moves is left alone
    interval: 1m
    input_series:
      - {series: 'stokehold_queue_longest_wait_seconds{job="stokehold", instance="a", queue="etl"}', values: 0+60x63 stale}
      - series: 'stokehold_queue_longest_wait_seconds{job="stokehold", instance="b", queue="etl"}'
        values: 0+60x63 stale 3900+60x9
      - {series: 'stokehold_queue_longest_wait_seconds{job="stokehold", instance="b", queue="ml"}', values: 900x75}
    alert_rule_test:
      - {eval_time: 60m, alertname: StokeholdApplicationWaitingLong, exp_alerts: []}
      - eval_time: 67m
        alertname: StokeholdApplicationWaitingLong
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold, queue: etl}
            exp_annotations:
              summary: >-
                An application has waited in queue etl for over an hour. Read its reason in `stoke list`,
                then add room, raise the queue's limits or cancel it.

  - name: failures add up across a new leader's counters
    interval: 1m
    input_series:
      - series: 'stokehold_applications_ended_total{job="stokehold", queue="etl", state="failed"}'
        values: 90x39 94x4 stale 0 4x20
      - series: 'stokehold_applications_ended_total{job="stokehold", queue="etl", state="succeeded"}'
        values: 500x44 stale 0 1x20
    alert_rule_test:
      - {eval_time: 46m, alertname: StokeholdApplicationsFailing, exp_alerts: []}
      - eval_time: 55m
        alertname: StokeholdApplicationsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold, queue: etl}
            exp_annotations:
              summary: >-
                Most applications of queue etl failed in the last half hour. Look for a common reason in
                `stoke list`, such as one node or one image.

  - name: a few failures are not doubled by a standby, and many are fine among more successes
    interval: 1m
    input_series:
      - {series: 'stokehold_applications_ended_total{job="stokehold", instance="a", queue="few", state="failed"}', values: 0x39 3x20}
      - {series: 'stokehold_applications_ended_total{job="stokehold", instance="b", queue="few", state="failed"}', values: 0x39 3x20}
      - {series: 'stokehold_applications_ended_total{job="stokehold", instance="a", queue="few", state="succeeded"}', values: 0x60}
      - {series: 'stokehold_applications_ended_total{job="stokehold", instance="a", queue="busy", state="failed"}', values: 0+1x60}
      - {series: 'stokehold_applications_ended_total{job="stokehold", instance="a", queue="busy", state="succeeded"}', values: 0+9x60}
    alert_rule_test:
      - {eval_time: 55m, alertname: StokeholdApplicationsFailing, exp_alerts: []}

  - name: a schedule is refused until its next run, and one that skips is left alone
    interval: 1m
    input_series:
      - {series: 'stokehold_schedules{job="stokehold", instance="a", last_run="refused"}', values: 0 1x9 0x5}
      - {series: 'stokehold_schedules{job="stokehold", instance="b", last_run="refused"}', values: 0 1x9 0x5}
      - {series: 'stokehold_schedules{job="stokehold", instance="a", last_run="missed"}', values: 0x16}
      - {series: 'stokehold_schedules{job="stokehold", instance="a", last_run="skipped"}', values: 4x16}
    alert_rule_test:
      - eval_time: 8m
        alertname: StokeholdScheduleNotRunning
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold, last_run: refused}
            exp_annotations:
              summary: >-
                Schedules whose latest run was refused: 1. Find them with `stoke schedule list`,
                mend what `stoke schedule show` names, and backfill.
      - {eval_time: 12m, alertname: StokeholdScheduleNotRunning, exp_alerts: []}

  - name: the loop is slow if it stays so, and not when it is idle or stalls once
    interval: 1m
    input_series:
      - {series: 'stokehold_scheduling_seconds_sum{job="stokehold"}', values: 0+1x30}
      - {series: 'stokehold_commit_seconds_sum{job="stokehold"}', values: 0+19x30}
      - {series: 'stokehold_commit_seconds_count{job="stokehold"}', values: 0+10x30}
      - {series: 'stokehold_scheduling_seconds_sum{job="stokehold-idle"}', values: 1x30}
      - {series: 'stokehold_commit_seconds_sum{job="stokehold-idle"}', values: 9x30}
      - {series: 'stokehold_commit_seconds_count{job="stokehold-idle"}', values: 9x30}
      - {series: 'stokehold_scheduling_seconds_sum{job="stokehold-stall"}', values: 0x30}
      - {series: 'stokehold_commit_seconds_sum{job="stokehold-stall"}', values: 0x17 60x12}
      - {series: 'stokehold_commit_seconds_count{job="stokehold-stall"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: StokeholdControlLoopSlow, exp_alerts: []}
      - eval_time: 20m
        alertname: StokeholdControlLoopSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: stokehold}
            exp_annotations:
              summary: >-
                The manager takes 2s for each change. If the dashboard shows slow storing,
                check its disk or database. If it shows slow deciding, give it more CPU.
