# kubesweep test -f rules/tekton-history.yaml --objects rules/tests/tekton-history.yaml --now 2026-06-10T12:00Z
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: only-failure
  namespace: shop
  creationTimestamp: "2026-06-01T00:00:00Z"
  labels: {tekton.dev/pipeline: build}
  annotations: {test.kubesweep.io/expect: kept}
status: {conditions: [{type: Succeeded, status: "False", lastTransitionTime: "2026-06-01T01:00:00Z"}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: first
  namespace: shop
  creationTimestamp: "2026-06-02T00:00:00Z"
  labels: {tekton.dev/pipeline: build}
  annotations: {test.kubesweep.io/expect: deleted}
status: {conditions: [{type: Succeeded, status: "True", lastTransitionTime: "2026-06-02T01:00:00Z"}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: second
  namespace: shop
  creationTimestamp: "2026-06-03T00:00:00Z"
  labels: {tekton.dev/pipeline: build}
  annotations: {test.kubesweep.io/expect: kept}
status: {conditions: [{type: Succeeded, status: "True", lastTransitionTime: "2026-06-03T01:00:00Z"}]}
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: third
  namespace: shop
  creationTimestamp: "2026-06-04T00:00:00Z"
  labels: {tekton.dev/pipeline: build}
  annotations: {test.kubesweep.io/expect: kept}
status: {conditions: [{type: Succeeded, status: "True", lastTransitionTime: "2026-06-04T01:00:00Z"}]}
