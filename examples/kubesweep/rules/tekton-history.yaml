# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: tekton-history
    description: Each pipeline keeps its last two successes and its last failure, and all of the last day.
    resources: [pipelineruns.tekton.dev]
    ignoreMissing: true
    selector: tekton.dev/pipeline
    finished: {succeeded: 1d, failed: 1d}
    keepNewest:
      succeeded: 2
      failed: 1
      countAnnotation: pipelinesascode.tekton.dev/max-keep-runs
      groupBy:
        - object.metadata.labels["tekton.dev/pipeline"]
