apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: finished-jobs
    resources: [jobs]
    finished: {succeeded: 1d, failed: 1w}
