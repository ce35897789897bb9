# kubesweep test -f rules/stale-leases.yaml --objects rules/tests/stale-leases.yaml --now 2026-06-10T12:00Z
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: stale
  namespace: shop
  annotations: {test.kubesweep.io/expect: deleted}
spec: {renewTime: "2026-06-10T10:00:00.000000Z", leaseDurationSeconds: 15}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: held-for-a-day
  namespace: shop
  annotations: {test.kubesweep.io/expect: kept}
spec: {renewTime: "2026-06-10T10:00:00.000000Z", leaseDurationSeconds: 86400}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: renewed
  namespace: shop
  annotations: {test.kubesweep.io/expect: kept}
spec: {renewTime: "2026-06-10T11:59:00.000000Z", leaseDurationSeconds: 15}
