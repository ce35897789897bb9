# kubesweep test -f rules/argo-workflows.yaml --objects rules/tests/argo-workflows.yaml --now 2026-06-10T12:00Z
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: succeeded
  namespace: shop
  annotations: {test.kubesweep.io/expect: deleted}
status: {phase: Succeeded, finishedAt: "2026-06-08T12:00:00Z"}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: failed-this-week
  namespace: shop
  annotations: {test.kubesweep.io/expect: kept}
status: {phase: Failed, finishedAt: "2026-06-08T12:00:00Z"}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: running
  namespace: shop
  annotations: {test.kubesweep.io/expect: kept}
status: {phase: Running}
