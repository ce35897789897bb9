# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: trial-releases
    description: A release from "helm install --labels kubesweep.io/ttl=1w" goes a week after its last deployment, with a day's notice.
    resources: [releases.helm.sh]
    ttl: [kubesweep]
    warn: 1d
