# Prometheus rules. The chart narrows each selector on the label "job" to its release.
groups:
  - name: kubesweep
    rules:
      - alert: KubesweepNotSucceeding
        expr: |
          time() - max by (cluster, namespace, job, task) (kubesweep_last_success_timestamp_seconds{job!=""})
          > on (cluster, namespace, job) group_left 3 * max by (cluster, namespace, job) (kubesweep_period_seconds{job!=""})
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "Rule {{ $labels.task }} of {{ $labels.job }} has not succeeded for three periods, or not since it started."
      - alert: KubesweepRunsFailing
        expr: |
          sum by (cluster, namespace, job, task) (increase(kubesweep_runs_total{job!="", result="failure"}[30m])) > 0
          and on (cluster, namespace, job) kubesweep_leader{job!=""}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Runs of rule {{ $labels.task }} of {{ $labels.job }} have failed. The log has the errors."
      - alert: KubesweepNoLeader
        expr: max by (cluster, namespace, job) (kubesweep_leader{job!=""}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.job }} holds the Lease, so none acts."
      - alert: KubesweepMetricsAbsent
        expr: |
          (max by (cluster, namespace, job) (max_over_time(kubesweep_period_seconds{job!=""}[1d]))
            unless max by (cluster, namespace, job) (kubesweep_period_seconds{job!=""}))
          or absent(kubesweep_period_seconds{job!=""})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "There are no metrics of {{ or $labels.job `kubesweep` }}. It is down, or is not scraped."
      - alert: KubesweepRulesBroken
        expr: min by (cluster, namespace, job) (kubesweep_rules_last_reload_successful{job!=""}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The changed rules of {{ $labels.job }} have a mistake. The last good ones go on until it restarts."
      - alert: KubesweepPermissionsMissing
        expr: max by (cluster, namespace, job) (kubesweep_permissions_missing{job!=""}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} lacks rights that its rules need. The log names them."
      - alert: KubesweepLastRunFailed
        expr: min by (cluster, namespace, job) (kubesweep_last_run_successful{job!=""}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last run of {{ $labels.job }} has failed. Its Job has the errors."
      - alert: KubesweepStoppedPushing
        expr: |
          time() - max by (cluster, namespace, job) (push_time_seconds{job!=""})
          > 2 * max by (cluster, namespace, job) (kubesweep_period_seconds{job!=""})
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has pushed no metrics for two periods."
