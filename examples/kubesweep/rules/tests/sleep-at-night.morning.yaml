# kubesweep test -f rules/sleep-at-night.yaml --objects rules/tests/sleep-at-night.morning.yaml --now 2026-06-11T07:00+02:00
apiVersion: v1
kind: Namespace
metadata:
  name: dev
  labels: {env: dev}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: awake
  namespace: dev
  annotations: {test.kubesweep.io/expect: kept}
spec: {replicas: 3}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: asleep
  namespace: dev
  annotations: {kubesweep.io/scaled: '{"version":1,"kind":"Deployment","from":3,"to":0}', test.kubesweep.io/expect: patched}
spec: {replicas: 0}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: switched-off
  namespace: dev
  annotations: {test.kubesweep.io/expect: kept}
spec: {replicas: 0}
