# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: sleep
    description: Deployments in development namespaces stop each evening, and stay so over the weekend.
    resources: [deployments]
    namespaceSelector: env=dev
    during: ["Mon-Fri 19:00-07:00 Europe/Berlin"]
    action: {scale: 0}
  - name: wake
    description: They get their replicas back each working day, unless someone has scaled them since.
    resources: [deployments]
    namespaceSelector: env=dev
    during: ["Mon-Fri 07:00-19:00 Europe/Berlin"]
    action: {scale: previous}
