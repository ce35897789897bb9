# kubesweep test -f rules/stuck-pods.yaml --objects rules/tests/stuck-pods.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Pod
metadata:
  name: pending
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata:
  name: starting
  namespace: shop
  creationTimestamp: "2026-06-10T11:55:00Z"
  annotations: {test.kubesweep.io/expect: kept}
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata:
  name: looping
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
status: {phase: Running, containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff}}}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
status: {phase: Running}
