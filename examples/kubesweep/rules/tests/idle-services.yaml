# kubesweep test -f rules/idle-services.yaml --objects rules/tests/idle-services.yaml --now 2026-06-10T12:00Z
apiVersion: v1
kind: Service
metadata:
  name: idle
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: patched}
spec: {selector: {app: idle}}
---
apiVersion: v1
kind: Service
metadata:
  name: busy
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
spec: {selector: {app: busy}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: busy-1
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {kubernetes.io/service-name: busy}
endpoints: [{addresses: [10.1.1.1]}]
---
apiVersion: v1
kind: Service
metadata:
  name: external
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
spec: {type: ExternalName}
