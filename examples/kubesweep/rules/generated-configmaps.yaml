# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: generated-configmaps
    description: Kustomize's older ConfigMaps of each name, once nothing refers to them.
    resources: [configmaps]
    when: object.metadata.name.matches("-[2456789bcdfghkmt]{10}$")
    olderThan: 1d
    keepNewest:
      count: 1
      groupBy:
        - object.metadata.name.substring(0, size(object.metadata.name) - 11)
    orphaned: unreferenced
