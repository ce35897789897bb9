# kubesweep test -f rules/previews.yaml --objects rules/tests/previews.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Namespace
metadata:
  name: pr-1
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {env: preview}
  annotations: {test.kubesweep.io/expect: warned}
---
apiVersion: v1
kind: Namespace
metadata:
  name: pr-2
  creationTimestamp: "2026-06-10T11:55:00Z"
  labels: {env: preview}
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Namespace
metadata:
  name: pr-app
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {env: preview}
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Namespace
metadata:
  name: pr-3
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
