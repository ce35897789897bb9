# promtool test rules
rule_files: [../chart/files/alerts.yaml]
tests:
  - name: a healthy leader, a standby with zeros, a healthy CronJob and a stranger that has stopped pushing
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="a"}', values: '1x90'}
      - {series: 'kubesweep_period_seconds{job="s", pod="b"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="b"}', values: '0x90'}
      - {series: 'kubesweep_last_success_timestamp_seconds{job="s", pod="a", task="r"}', values: '0+60x90'}
      - {series: 'kubesweep_last_success_timestamp_seconds{job="s", pod="b", task="r"}', values: '0x90'}
      - {series: 'kubesweep_runs_total{job="s", pod="a", task="r", result="failure"}', values: '0x90'}
      - {series: 'kubesweep_runs_total{job="s", pod="a", task="r", result="success"}', values: '0+1x90'}
      - {series: 'kubesweep_rules_last_reload_successful{job="s", pod="a"}', values: '1x90'}
      - {series: 'kubesweep_permissions_missing{job="s", pod="a"}', values: '0x90'}
      - {series: 'kubesweep_period_seconds{job="c"}', values: '600x90'}
      - {series: 'kubesweep_last_run_successful{job="c"}', values: '1x90'}
      - {series: 'push_time_seconds{job="c"}', values: '0+60x90'}
      - {series: 'push_time_seconds{job="stranger"}', values: '0x90'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 90m
        exp_samples: []
  - name: one rule stops succeeding
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="a"}', values: '1x90'}
      - {series: 'kubesweep_last_success_timestamp_seconds{job="s", pod="a", task="good"}', values: '0+60x90'}
      - {series: 'kubesweep_last_success_timestamp_seconds{job="s", pod="a", task="bad"}', values: '0+60x10 600x80'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 60m
        exp_samples: []
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 75m
        exp_samples:
          - {labels: '{alertname="KubesweepNotSucceeding", job="s", task="bad"}', value: 1}
  - name: a run fails once
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="a"}', values: '1x90'}
      - {series: 'kubesweep_runs_total{job="s", pod="a", task="r", result="failure"}', values: '0x10 1x80'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KubesweepRunsFailing", job="s", task="r"}', value: 1}
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 50m
        exp_samples: []
  - name: a short change of leader, and then none
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="a"}', values: '1x10 0 0 1x10 0x60'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 13m
        exp_samples: []
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="KubesweepNoLeader", job="s"}', value: 1}
  - name: there never were metrics
    interval: 1m
    input_series: []
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KubesweepMetricsAbsent"}', value: 1}
  - name: one of two installations vanishes
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_period_seconds{job="gone"}', values: '600x10 stale'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples: []
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="KubesweepMetricsAbsent", job="gone"}', value: 1}
  - name: broken rules and missing rights
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="s", pod="a"}', values: '600x90'}
      - {series: 'kubesweep_leader{job="s", pod="a"}', values: '1x90'}
      - {series: 'kubesweep_rules_last_reload_successful{job="s", pod="a"}', values: '1x10 0x80'}
      - {series: 'kubesweep_permissions_missing{job="s", pod="a"}', values: '0x30 1x60'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="KubesweepRulesBroken", job="s"}', value: 1}
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="KubesweepRulesBroken", job="s"}', value: 1}
          - {labels: '{alertname="KubesweepPermissionsMissing", job="s"}', value: 1}
  - name: a CronJob fails, recovers and then stops
    interval: 1m
    input_series:
      - {series: 'kubesweep_period_seconds{job="c"}', values: '600x90'}
      - {series: 'kubesweep_last_run_successful{job="c"}', values: '1x9 0x9 1x70'}
      - {series: 'kubesweep_runs_total{job="c", task="r", result="failure"}', values: '0x9 1x9 0x70'}
      - {series: 'push_time_seconds{job="c"}', values: '0x9 600x9 1200x70'}
    promql_expr_test:
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="KubesweepLastRunFailed", job="c"}', value: 1}
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 45m
        exp_samples: []
      - expr: 'count by (alertname, job, task) (ALERTS{alertstate="firing"})'
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="KubesweepStoppedPushing", job="c"}', value: 1}
