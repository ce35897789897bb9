# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: finished-jobs
    resources: [jobs]
    finished: {succeeded: 1h, failed: 1w}
