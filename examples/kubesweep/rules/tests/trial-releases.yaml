# kubesweep test -f rules/trial-releases.yaml --objects rules/tests/trial-releases.yaml --now 2026-06-10T12:00Z
# Both were last deployed on 2026-01-01. "kubectl get secrets -l owner=helm -o yaml" prints such records.
apiVersion: v1
kind: Secret
metadata:
  name: sh.helm.release.v1.trial.v1
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {owner: helm, name: trial, status: deployed, version: "1", kubesweep.io/ttl: 1w}
  annotations: {test.kubesweep.io/expect: warned}
type: helm.sh/release.v1
stringData: {release: H4sIAAAAAAACA6tWysxLy1eyqlYqLkksKS1WslJKSS3Iya9MTVHSUcpJLC6Jh/OtlIwMjMx0DQyBKMTAwAqMopRqawHWZF8gRQAAAA==}
---
apiVersion: v1
kind: Secret
metadata:
  name: sh.helm.release.v1.lasting.v1
  namespace: shop
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {owner: helm, name: lasting, status: deployed, version: "1"}
  annotations: {test.kubesweep.io/expect: kept}
type: helm.sh/release.v1
stringData: {release: H4sIAAAAAAACA6tWysxLy1eyqlYqLkksKS1WslJKSS3Iya9MTVHSUcpJLC6Jh/OtlIwMjMx0DQyBKMTAwAqMopRqawHWZF8gRQAAAA==}
