# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: stale-leases
    resources: [leases]
    olderThan: 1h
    since: {field: spec.renewTime}
