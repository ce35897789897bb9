# kubesweep test -f rules/finished-jobs.yaml --objects rules/tests/finished-jobs.yaml --now 2026-06-10T12:00Z
apiVersion: batch/v1
kind: Job
metadata:
  name: succeeded
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
status: {conditions: [{type: Complete, status: "True", lastTransitionTime: "2026-06-08T12:00:00Z"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: succeeded-x7k2p
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: deleted}
  ownerReferences: [{apiVersion: batch/v1, kind: Job, name: succeeded, controller: true}]
status: {phase: Succeeded}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: failed-this-week
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
status: {conditions: [{type: Failed, status: "True", lastTransitionTime: "2026-06-08T12:00:00Z"}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: running
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  annotations: {test.kubesweep.io/expect: kept}
