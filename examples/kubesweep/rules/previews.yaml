# yaml-language-server: $schema=../../../cleanup/rules/schema.json
apiVersion: kubesweep.io/v1
kind: Rules
rules:
  - name: stale-previews
    description: Preview namespaces go after three days. Their owners hear of it a day before.
    resources: [namespaces]
    selector: env=preview
    when: object.metadata.name.matches("^pr-[0-9]+$")
    olderThan: 2d
    warn: 1d
