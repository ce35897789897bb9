# kubesweep test -f rules/expired.yaml --objects rules/tests/expired.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: ConfigMap
metadata:
  name: expired
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {janitor/ttl: 1w, test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: redeployed
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {janitor/ttl: 1w, deployment-time: "2026-06-08T12:00:00Z", test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: marked
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {kubesweep.io/ttl: 1d, kubesweep.io/keep: "true"}
  annotations: {test.kubesweep.io/expect: protected}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plain
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
