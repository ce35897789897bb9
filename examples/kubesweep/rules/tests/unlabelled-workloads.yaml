# kubesweep test -f rules/unlabelled-workloads.yaml --objects rules/tests/unlabelled-workloads.yaml --now 2026-06-10T12:00Z
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bare
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: patched}
spec: {replicas: 2, template: {metadata: {labels: {app: bare}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelled
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
spec: {replicas: 2, template: {metadata: {labels: {application: shop}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: legacy
  namespace: shop
  creationTimestamp: "2023-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
spec: {replicas: 2, template: {metadata: {labels: {app: legacy}}}}
