apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.example.kubesweep.io
spec:
  group: example.kubesweep.io
  names: {kind: Workspace, plural: workspaces}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                keepSeconds:
                  description: How long a finished Job stays, even if it is not among the newest three.
                  type: integer
                  format: int32
                  minimum: 0
                settings:
                  description: The ConfigMaps that should exist. If this is set, the Workspace's other ones are pruned.
                  type: array
                  items: {type: string}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
