# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: stale-leases
    description: Leases that were not renewed for an hour, and whose holder's term is over.
    resources: [leases]
    olderThan: 1h
    since: {field: spec.renewTime}
    when: >-
      now > timestamp(object.spec.renewTime) + duration(string(object.spec.?leaseDurationSeconds.orValue(0)) + "s")
