# Prometheus' alerting rules for Stokehold. docs/monitoring.md explains them, and tests/monitoring/run tests them.
#
# - A cluster is a pair of the labels `namespace` and `job`. Off Kubernetes it has no namespace.
# - Every selector begins with the same matcher on `job`. The chart replaces that with its release's job and namespace.
# - Every manager serves the leader's figures, so the rules take their maximum and never their sum.
# - Scrapes fail during a failover. Gauges are read over two minutes, so that an alert neither ends nor starts over then.
groups:
  - name: stokehold
    rules:
      - alert: StokeholdNoLeader
        expr: |
          max by (namespace, job) (up{job=~"stokehold.*"}) == 0
          or absent(up{job=~"stokehold.*"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            No manager answers for a leader, so nothing new starts. Read the scrape's error on Prometheus' page of
            targets, then check the managers' logs and their database.
      - alert: StokeholdStoreFull
        expr: |
          min by (namespace, job) (last_over_time(stokehold_store_writable{job=~"stokehold.*"}[2m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: >-
            The store has no room, so submissions are refused. Free or add space on the manager's disk or the
            database's, and lower `retention`. The manager then goes on by itself.
      - alert: StokeholdNoReadyNodes
        expr: |
          max by (namespace, job) (last_over_time(stokehold_nodes{job=~"stokehold.*", state="ready"}[2m])) == 0
          and
          max by (namespace, job) (last_over_time(stokehold_applications{job=~"stokehold.*", state="queued"}[2m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: >-
            Applications wait, and no node takes containers. Run `stoke nodes` to see why, and check the agents.
      - alert: StokeholdStoreDiskLow
        expr: |
          max by (namespace, job) (last_over_time(stokehold_store_disk_bytes{job=~"stokehold.*", kind="free"}[2m]))
          /
          max by (namespace, job) (last_over_time(stokehold_store_disk_bytes{job=~"stokehold.*", kind="size"}[2m]))
          < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Only {{ $value | humanizePercentage }} of the manager's disk is free. Enlarge it, or lower `retention`.
      - alert: StokeholdStandbyLost
        # A lone manager with a database has a standby for a moment while it is upgraded, which does not count.
        expr: |
          max by (namespace, job) (last_over_time(stokehold_managers{job=~"stokehold.*", state="standby"}[2m])) == 0
          and
          max by (namespace, job) (avg_over_time(stokehold_managers{job=~"stokehold.*", state="standby"}[1d])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The leader has lost its last standby. Run `stoke managers`, and start the one that is silent or missing.
      - alert: StokeholdSettingsRefused
        expr: |
          max by (namespace, job) (last_over_time(stokehold_settings_refused{job=~"stokehold.*"}[2m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            The manager refused its new settings, and would not start with them. Mend the fault that `stoke queues`
            names before it restarts.
      - alert: StokeholdNodesLost
        # A lost node is listed for a week, so only those of the last hour count.
        expr: |
          max by (namespace, job) (last_over_time(stokehold_nodes{job=~"stokehold.*", state="lost"}[2m]))
          -
          min by (namespace, job) (min_over_time(stokehold_nodes{job=~"stokehold.*", state="lost"}[1h]))
          > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Nodes lost in the last hour: {{ $value }}. Find them with `stoke nodes`, and check their hosts and agents.
      - alert: StokeholdApplicationWaitingLong
        expr: |
          max by (namespace, job, queue) (last_over_time(stokehold_queue_longest_wait_seconds{job=~"stokehold.*"}[2m]))
          > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            An application has waited in queue {{ $labels.queue }} for over an hour. Read its reason in `stoke list`,
            then add room, raise the queue's limits or cancel it.
      - alert: StokeholdApplicationsFailing
        expr: |
          max by (namespace, job, queue) (increase(stokehold_applications_ended_total{job=~"stokehold.*", state="failed"}[30m]))
          >= 5
          >
          max by (namespace, job, queue) (increase(stokehold_applications_ended_total{job=~"stokehold.*", state="succeeded"}[30m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Most applications of queue {{ $labels.queue }} failed in the last half hour. Look for a common reason in
            `stoke list`, such as one node or one image.
      - alert: StokeholdScheduleNotRunning
        expr: |
          max by (namespace, job, last_run) (last_over_time(stokehold_schedules{job=~"stokehold.*", last_run=~"missed|refused"}[2m]))
          > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Schedules whose latest run was {{ $labels.last_run }}: {{ $value }}. Find them with `stoke schedule list`,
            mend what `stoke schedule show` names, and backfill.
      - alert: StokeholdControlLoopSlow
        expr: |
          max by (namespace, job) (
            (rate(stokehold_scheduling_seconds_sum{job=~"stokehold.*"}[5m]) + rate(stokehold_commit_seconds_sum{job=~"stokehold.*"}[5m]))
            / rate(stokehold_commit_seconds_count{job=~"stokehold.*"}[5m])
          ) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            The manager takes {{ $value | humanizeDuration }} for each change. If the dashboard shows slow storing,
            check its disk or database. If it shows slow deciding, give it more CPU.
