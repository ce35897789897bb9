# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: pending
    resources: [pods]
    olderThan: 15m
    when: object.status.phase == "Pending"
  - name: crash-looping
    description: Evicts managed Pods too, within their disruption budgets.
    resources: [pods]
    olderThan: 1h
    when: >-
      object.status.?containerStatuses.orValue([]).exists(c,
        c.state.?waiting.?reason.orValue("") in ["CrashLoopBackOff", "ImagePullBackOff"])
    includeControlled: true
    action:
      evict: {}
