# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: idle-services
    description: Labels the Services that select Pods and have no endpoint.
    resources: [services]
    olderThan: 1w
    when: has(object.spec.selector)
    unless:
      - resource: endpointslices
        selector: kubernetes.io/service-name
        when: other.?endpoints.orValue(null) != null && size(other.endpoints) > 0
        key: object.metadata.name
        otherKey: other.metadata.labels["kubernetes.io/service-name"]
    action:
      label: {example.com/idle: "true"}
