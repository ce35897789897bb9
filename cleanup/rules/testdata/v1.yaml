# Every key of version 1. Each later release must read this file as it is.
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: stale-previews
    description: Warned a day ahead.
    resources: [namespaces]
    selector: env=preview
    olderThan: 3d
    when: object.metadata.name.startsWith("pr-")
    warn: 1d
  - name: scratch
    resources: ["*"]
    exceptResources: [secrets]
    namespaces: [team-*]
    exceptNamespaces: [team-core]
    names: [scratch-*]
    ttl: [kubesweep, kube-janitor, kyverno, k8s-ttl-controller]
    deploymentTime: deployment-time
    includeControlled: true
    action: {delete: {cascade: Foreground}}
  - name: runs
    resources: [jobs]
    finished: {succeeded: 1h, failed: 1w}
    includeGitOps: true
    keepNewest: {succeeded: 2, failed: 1, countAnnotation: example.com/keep, groupBy: [object.metadata.labels.app]}
  - name: evicted
    resources: [pods]
    finished: {evicted: 1h}
    action: {evict: {}}
  - name: unavailable
    resources: [deployments]
    olderThan: 1d
    since: {condition: Available, status: "False"}
    action: {scale: 0}
  - name: leases
    resources: [leases]
    since: {field: spec.renewTime}
    keepNewest: {count: 1}
    action: {label: {stale: "true"}}
  - name: claims
    resources: [pvc]
    olderThan: 4d
    orphaned: unreferenced
    includeBoundClaims: true
  - name: widgets
    resources: [widgets.example.com]
    ignoreMissing: true
    olderThan: 1h
    unless:
      - {resource: pods, anyNamespace: true, selector: app, when: other.status.phase == "Running", key: object.metadata.name, otherKey: other.metadata.labels.app}
    action: {strip: {labels: [a], annotations: [b], finalizers: [example.com/c], terminatingFor: 1h}}
  - name: trial-releases
    resources: [releases.helm.sh]
    ttl: [kubesweep]
    includeClaims: true
    noHooks: true
  - name: wake
    resources: [widgets.example.com]
    ignoreMissing: true
    namespaceSelector: env=dev
    when: "!has(object.spec.paused)"
    mayBeAbsent: [spec.paused]
    onlyIf: [{resource: hpa, key: object.metadata.name, otherKey: other.spec.scaleTargetRef.name}]
    during: ["Mon-Fri 07:00-19:00 Europe/Berlin"]
    notDuring: ["2026-12-20/2027-01-04"]
    action: {scale: previous}
  - {name: warned-ahead, resources: [configmaps], ttl: [kubesweep], warn: 1d, warnAhead: true}
