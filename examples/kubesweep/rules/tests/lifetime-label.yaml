# kubesweep test -f rules/lifetime-label.yaml --objects rules/tests/lifetime-label.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Namespace
metadata:
  name: over
  creationTimestamp: "2026-06-08T12:00:00Z"
  labels: {lifetime: 1d}
  annotations: {test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: running
  creationTimestamp: "2026-06-08T12:00:00Z"
  labels: {lifetime: 3d}
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Namespace
metadata:
  name: misspelled
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {lifetime: soon}
  annotations: {test.kubesweep.io/expect: unknown}
