# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: lifetime-label
    description: Namespaces that have outlived the period in their own label, such as lifetime=3d.
    resources: [namespaces]
    selector: lifetime
    when: now - timestamp(object.metadata.creationTimestamp) > period(object.metadata.labels.lifetime)
