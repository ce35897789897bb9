# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: temporary
    description: Whatever is in a temporary namespace, but for what Kubernetes puts there. The Namespace stays.
    resources: ["*"]
    exceptResources: [events]
    namespaces: [temp, temp-*]
    olderThan: 3d
    when: >-
      !([object.kind, object.metadata.name] in [["ConfigMap", "kube-root-ca.crt"], ["ServiceAccount", "default"]])
