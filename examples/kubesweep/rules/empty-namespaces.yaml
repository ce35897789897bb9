# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: empty-sandboxes
    description: Sandboxes that are a week old and have no Pod.
    resources: [namespaces]
    selector: env=sandbox
    olderThan: 1w
    unless:
      - resource: pods
