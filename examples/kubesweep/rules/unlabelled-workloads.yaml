# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: require-application-label
    description: Newer workloads whose Pods lack the label "application" are scaled to zero.
    resources: [deployments, statefulsets]
    olderThan: 4d
    when: >-
      !has(object.spec.template.metadata.labels.application) &&
      timestamp(object.metadata.creationTimestamp) > timestamp("2024-01-01T00:00:00Z")
    action:
      scale: 0
