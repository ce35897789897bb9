# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: argo-workflows
    resources: [workflows.argoproj.io]
    ignoreMissing: true
    finished: {succeeded: 1d, failed: 1w}
    includeControlled: true # a CronWorkflow does not run a deleted Workflow again
