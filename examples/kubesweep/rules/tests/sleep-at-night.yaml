# kubesweep test -f rules/sleep-at-night.yaml --objects rules/tests/sleep-at-night.yaml --now 2026-06-10T19:00+02:00
apiVersion: v1
kind: Namespace
metadata:
  name: dev
  labels: {env: dev}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: awake
  namespace: dev
  annotations: {test.kubesweep.io/expect: patched}
spec: {replicas: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asleep
  namespace: dev
  annotations: {kubesweep.io/scaled: '{"version":1,"kind":"Deployment","from":3,"to":0}', test.kubesweep.io/expect: kept}
spec: {replicas: 0}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: production
  namespace: shop
  annotations: {test.kubesweep.io/expect: kept}
spec: {replicas: 3}
