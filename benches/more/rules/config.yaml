# The least that a parent can have.
apiVersion: operule.dev/v1
kind: Rule
metadata: {name: config}
parent: {apiVersion: bench.operule.dev/v1, kind: App}
children:
  config:
    apiVersion: v1
    kind: ConfigMap
    inline: "data: {greeting: {{ spec.greeting }} }"
status:
  observedGeneration: "{{ meta.generation }}"
