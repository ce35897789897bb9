# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: expired
    description: kube-janitor's TTL annotations, counted from the last deployment.
    resources: [configmaps, deployments, services]
    ttl: [kubesweep, kube-janitor]
    deploymentTime: deployment-time
