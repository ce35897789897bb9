# kubesweep test -f rules/temporary.yaml --objects rules/tests/temporary.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Namespace
metadata:
  name: temp-1
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scratch
  namespace: temp-1
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-root-ca.crt
  namespace: temp-1
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: young
  namespace: temp-1
  creationTimestamp: "2026-06-08T12:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: elsewhere
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
