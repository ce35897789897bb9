# kubesweep test -f rules/empty-namespaces.yaml --objects rules/tests/empty-namespaces.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Namespace
metadata:
  name: idle
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {env: sandbox}
  annotations: {test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: idle
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: Namespace
metadata:
  name: busy
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {env: sandbox}
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: busy
  creationTimestamp: "2026-01-01T00:00:00Z"
---
apiVersion: v1
kind: Namespace
metadata:
  name: new
  creationTimestamp: "2026-06-08T12:00:00Z"
  labels: {env: sandbox}
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Namespace
metadata:
  name: production
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
