# kubesweep test -f rules/generated-configmaps.yaml --objects rules/tests/generated-configmaps.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-2456789bcd
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-7777777777
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
spec: {volumes: [{name: settings, configMap: {name: app-7777777777}}]}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-bcdfghkmt2
  namespace: shop
  creationTimestamp: "2026-06-08T12:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app-settings
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
